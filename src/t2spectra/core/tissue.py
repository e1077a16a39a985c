"""What is asked of a scan: a tissue's windows of T2, their names, its prior and its checks, as one file holds them."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from t2spectra.core.errors import InputError
from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.paths import expanded

SHIPPED = {path.stem: path for path in sorted((Path(__file__).parent.parent / "tissues").glob("*.toml"))}
LARGEST_FILE_BYTES = 2**16
Time = Annotated[float, msgspec.Meta(ge=0.01, le=1e5)]
Limits = tuple[float, float]  # where a figure becomes doubtful, and where poor


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Pool(_Table, frozen=True):
    """The prior of a peak that is log-normal in T2."""

    t2_ms: Time  # its usual centre
    scatter: Annotated[float, msgspec.Meta(gt=0, le=2)]  # the standard deviation of log T2 between voxels
    width: Annotated[float, msgspec.Meta(ge=0, le=1)]  # and within one
    t1_ms: Time
    lobes: Annotated[float, msgspec.Meta(ge=0, le=2)] = 0.0  # if it has two, each lies this far from it in log T2
    calibrate: bool = False  # whether it is the same throughout a scan, and is measured where it is pure


class Window(_Table, frozen=True):
    name: Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9_]{0,39}\Z")]
    up_to_ms: Time | None = None  # the last has no end, and pools that overlap need none
    pool: Pool | None = None

    @property
    def fraction(self) -> str:
        return "mwf" if self.name == "myelin" else f"{self.name}_fraction"

    @property
    def t2(self) -> str:
        return f"{self.name}_t2_ms"

    @property
    def width(self) -> str:
        return f"{self.name}_width"

    @property
    def words(self) -> str:
        return {"ie": "intra/extracellular"}.get(self.name, self.name.replace("_", " "))


class Checks(_Table, frozen=True):
    echoes: Limits | None = None
    last_echo_ms: Limits | None = None
    interval_width: dict[str, Limits] = {}
    median: dict[str, Limits] = {}


class Tissue(_Table, frozen=True):
    name: str
    description: str = ""
    leads: tuple[str, ...] = ()  # the outputs that were asked for; pages and tables open with the first
    method: Literal["network", "nnls", "pools"] = "network"  # unless another is given
    windows: Annotated[tuple[Window, ...], msgspec.Meta(max_length=8)] = ()
    checks: Checks = Checks()

    def __post_init__(self) -> None:
        names, ends = self.outputs, self.cutoffs_ms
        if len(self.windows) == 1 or len(set(names)) < len(names):
            raise ValueError("`windows` must be none, or two or more whose names are their own")
        if not self.leads:
            raise ValueError(f"`leads` must name one or more of: {', '.join(names)}")
        if unknown := {*self.leads, *self.checks.interval_width, *self.checks.median} - set(names):
            raise ValueError(f"`leads` or `checks` name {min(unknown)!r}, which is none of: {', '.join(names)}")
        if self.method == "pools" and not self.has_pools:
            raise ValueError("the method 'pools' needs two `windows`, each with a `pool`")
        if self.pools and self.pools[0].calibrate:
            raise ValueError("only the second `pool` can have `calibrate`")
        is_cut = len(ends) == len(self.windows) - 1 and not self.windows[-1].up_to_ms and list(ends) == sorted({*ends})
        if self.windows and not is_cut and (ends or self.method != "pools"):
            raise ValueError("each of `windows` but the last needs an `up_to_ms`, above the one before")

    @property
    def is_brain(self) -> bool:
        return self == BRAIN

    @property
    def outputs(self) -> list[str]:
        """Those that its distribution gives."""
        own = [name for window in self.windows for name in (window.fraction, window.t2)]
        return [*own, "geometric_mean_t2_ms", "main_peak_t2_ms"]

    @property
    def cutoffs_ms(self) -> tuple[float, ...]:
        return tuple(window.up_to_ms for window in self.windows if window.up_to_ms)

    @property
    def pools(self) -> tuple[Pool, ...]:
        return tuple(window.pool for window in self.windows if window.pool)

    @property
    def has_pools(self) -> bool:
        return len(self.pools) == len(self.windows) == 2

    @property
    def asked(self) -> str:
        """Its leading outputs, in words."""
        return " and ".join(OUTPUTS[name].words for name in self.leads)


def load_tissue(name_or_path: str) -> Tissue:
    if name_or_path in SHIPPED:
        return _shipped(name_or_path)
    path = expanded(Path(name_or_path))
    if not path.is_file() or path.stat().st_size > LARGEST_FILE_BYTES:
        raise InputError(
            f"The tissue {name_or_path} is neither a TOML file of up to 64 KiB nor one of: {', '.join(SHIPPED)}."
        )
    return _read(path)


@cache
def _shipped(name: str) -> Tissue:
    return _read(SHIPPED[name])


def _read(path: Path) -> Tissue:
    try:
        values = msgspec.toml.decode(path.read_text("utf-8-sig"))
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{path} cannot be read as TOML: {error}.") from error
    return tissue_from({"name": path.stem if path in SHIPPED.values() else "custom"} | values, path)


def tissue_from(values: dict[str, Any], source: object) -> Tissue:
    try:
        return msgspec.convert(values, Tissue)
    except msgspec.ValidationError as error:
        raise InputError(f"{source} describes no tissue: {str(error).replace('$.', '')}.") from error


BRAIN = _shipped("brain")
