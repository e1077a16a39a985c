"""What a model says of itself: the recipe that made it, and how it scored."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from t2spectra.core.settings import FREE_WATER_CUTOFF_MS, MYELIN_CUTOFF_MS
from t2spectra.core.tissue import Tissue, tissue_from
from t2spectra.simulation.protocols import ProtocolRange
from t2spectra.simulation.schema import Count, Positive, Range, Share, Table, checked, read_toml
from t2spectra.simulation.tissues import Prior, prior_from

CARD_KEY = "t2spectra_card"
RECIPES = Path(__file__).parent.parent / "recipes"
Architecture = Literal["projected", "p2t2-fc", "p2t2-convfc", "miml"]


class Grid(Table, frozen=True, kw_only=True):
    t2_ms: Range = (10.0, 2000.0)
    bins: Annotated[int, msgspec.Meta(ge=8, le=500)] = 60

    @property
    def values_ms(self) -> np.ndarray:
        return np.geomspace(*self.t2_ms, self.bins)


class Cutoffs(Table, frozen=True, kw_only=True):
    myelin_cutoff_ms: Positive = MYELIN_CUTOFF_MS
    free_water_cutoff_ms: Positive = FREE_WATER_CUTOFF_MS


class Layers(Table, frozen=True, kw_only=True):
    architecture: Architecture = "projected"
    width: Annotated[int, msgspec.Meta(ge=8, le=2048)] = 112  # of "projected"; the paper's have their own sizes
    layers: Annotated[int, msgspec.Meta(ge=1, le=32)] = 4
    standardise: bool = True  # shift and scale the inputs by constants taken from the validation set


class Inputs(Table, frozen=True, kw_only=True):
    """How `features.Projection` describes a decay. Files of format 1 lack this table and mean these defaults."""

    group_angles_deg: list[float] = msgspec.field(default_factory=lambda: [60.0, 105.0, 145.0, 180.0])
    group_t2s: Count = 10
    highest_rank: Count = 28
    ridge_per_noise: Positive = 1.5
    least_ridge: Positive = 2e-4
    variance: Range = (1e-8, 0.25)  # cleaner or noisier input than training saw is treated as its extreme
    unreached_signal: Positive = 3e-3  # of the largest echo: what real tissue may leave outside the atoms' reach
    residual_ridges: Range = (2e-4, 4e-3)


class Data(Table, frozen=True, kw_only=True):
    signals: Count | None = None  # the size of a fixed training set; by default no decay is used twice
    validation_signals: Count = 100_000
    log_snr: bool = True
    denoised_share: Share = 0.0  # of decays that are treated as the spatial step leaves them
    calibrated_share: Share = 0.0  # of decays from imperfect scanners, which come with a calibration
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0


class Schedule(Table, frozen=True, kw_only=True):
    steps: Count = 10_000
    batch: Count = 2048
    optimiser: Literal["soap", "adam"] = "soap"
    learning_rate: Positive = 3e-3
    decay: bool = True  # warm up, then lower the learning rate to zero
    loss: Literal["likelihood", "paper"] = "likelihood"
    lead_in: Share = 0.0  # of the steps, on the likelihood; begun on the paper's loss, some bins die for good
    round_steps: Count = 100  # between two validations and checkpoints
    passes: Count = 1  # over each round's decays; simulating one costs as much as learning from it


class Recipe(Table, frozen=True, kw_only=True):
    name: str
    description: str = ""
    tissue: Prior
    calibrated_tissue: Prior | None = None  # where those differ from the rest
    protocol: ProtocolRange
    grid: Grid = Grid()
    windows: Cutoffs = Cutoffs()
    maps: Tissue | None = None  # where the recipe names its windows, as a tissue's file does
    inputs: Inputs = Inputs()
    network: Layers = Layers()
    data: Data = Data()
    schedule: Schedule = Schedule()

    def check(self) -> None:
        windows, (shortest, longest) = self.windows, self.grid.t2_ms
        if not shortest <= windows.myelin_cutoff_ms < longest:
            raise ValueError(
                "the end of the first window (`windows.myelin_cutoff_ms` or `up_to_ms`) must lie inside `grid.t2_ms`"
            )
        if windows.free_water_cutoff_ms <= windows.myelin_cutoff_ms:
            raise ValueError("`windows.free_water_cutoff_ms` must be above `windows.myelin_cutoff_ms`")
        if self.network.architecture != "projected":
            if self.protocol.echoes[0] != self.protocol.echoes[1]:
                raise ValueError("`protocol.echoes` must be one count, such as [20, 20], for the paper's networks")
            if self.data.denoised_share or self.data.calibrated_share or self.protocol.slice_share:
                raise ValueError(
                    "`data.denoised_share`, `data.calibrated_share` and `protocol.slice_share` need the 'projected' "
                    "architecture"
                )


class Card(Table, frozen=True, kw_only=True):
    format_version: int
    recipe: Recipe
    parameters: int
    best_step: int
    scores: dict[str, float]  # on the validation set
    versions: dict[str, str]


def load_recipe(name_or_path: str | Path, **changes: dict[str, Any]) -> Recipe:
    """A shipped recipe by its name, or a TOML file. Its `tissue` is a shipped prior's name, or a table like one.

    `changes` replace fields of its tables, such as `schedule={"steps": 10}`; None leaves one as it is.
    """
    values: dict[str, Any] = {"name": Path(name_or_path).stem} | read_toml(name_or_path, RECIPES)
    for table, fields in changes.items():
        if isinstance(own := values.setdefault(table, {}), dict):
            own |= {field: value for field, value in fields.items() if value is not None}
    for name in ("tissue", "calibrated_tissue"):
        tissue = values.get(name)
        if isinstance(tissue, str):
            tissue = {"include": {tissue: 1}}
        if isinstance(tissue, dict):
            values[name] = prior_from(tissue, f"{name_or_path}, {name}")
    if isinstance(values.get("windows"), list):
        own = {key: values.pop(key) for key in ("leads", "windows", "checks") if key in values}
        maps = values["maps"] = tissue_from({"name": values["name"]} | own, name_or_path)
        first, second, *_ = *maps.cutoffs_ms, 1e6, 1e7
        values["windows"] = {"myelin_cutoff_ms": first, "free_water_cutoff_ms": second}
    return checked(values, Recipe, name_or_path)
