"""What the TOML descriptions of tissues, protocols and recipes have in common."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from t2spectra.core.errors import InputError

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=1)]
Range = tuple[Positive, Positive]
Kind = TypeVar("Kind", bound="Table")


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A TOML table. Its pairs of numbers are ranges, from low to high."""

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            value = getattr(self, name)
            for pair in value.values() if isinstance(value, dict) else [value]:
                if isinstance(pair, tuple) and pair[0] > pair[1]:
                    raise ValueError(f"`{name}` is {list(pair)}, but a range runs from low to high")
        self.check()

    def check(self) -> None:
        """Raise a ValueError that names the field, if fields contradict each other."""


def read_toml(name_or_path: str | Path, shipped: Path) -> dict[str, Any]:
    """A file, or one of those in the `shipped` folder by its name."""
    names = {path.stem: path for path in sorted(shipped.glob("*.toml"))}
    path = names.get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise InputError(f"{name_or_path} is neither a TOML file nor one of: {', '.join(names)}.")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{name_or_path} is not valid TOML: {error}.") from error


def checked(values: dict[str, Any], kind: type[Kind], source: object) -> Kind:
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: {str(error).replace('$.', '')}.") from error
