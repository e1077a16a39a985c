"""What the user asked of every scan of a study."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from t2spectra.core.calibration import Calibration
from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.paths import expanded
from t2spectra.core.settings import CALIBRATION_OPTIONS, Settings
from t2spectra.core.tissue import BRAIN, SHIPPED, Tissue
from t2spectra.io import echo_times
from t2spectra.io.bids.calibrations import Shared, digest, stored
from t2spectra.io.bids.companions import NONE, check_filter, kind_of
from t2spectra.io.bids.dataset import Dataset, MeseScan
from t2spectra.io.bids.records import ScanOutputs, fingerprints
from t2spectra.io.lookup import read_label_names
from t2spectra.io.results.calibration import as_record, read_calibration
from t2spectra.workflows.anatomy.request import AnatomyRequest

STUDY = "study"  # as a calibration: the shared one, also where a fit would take none by itself


@dataclass(frozen=True)
class Request:
    """Paths are absolute."""

    output: Path
    settings: Settings = field(default_factory=Settings)
    tissue: Tissue = BRAIN
    calibration: Calibration | None = None  # from a file
    anatomy: AnatomyRequest = field(default_factory=AnatomyRequest)  # the brain and the atlas
    checksums: dict[str, str | None] = field(default_factory=dict)  # of the files that serve all scans
    derivatives: tuple[Dataset, ...] = ()
    filters: dict[str, str] = field(default_factory=dict)  # by role
    echo_times_ms: list[float] | None = None
    echo_spacing_ms: float | None = None
    report: bool = True
    distribution: bool = True
    overwrite: bool = False
    version: str = version("t2spectra")

    @property
    def recipe(self) -> dict[str, Any]:
        """All that decides a scan's results, but for its own files and the calibration that it shares."""
        return asdict(self.settings) | {
            "threads": None,
            "device": None,
            "brain": self.anatomy.needs_brain,
            "echo_times_ms": self.echo_times_ms,
            "echo_spacing_ms": self.echo_spacing_ms,
            "version": self.version,
            **self.checksums,
        }

    @property
    def calibration_recipe(self) -> dict[str, Any]:
        """The part of it that a shared calibration rests on."""
        recipe = self.recipe
        names = (*CALIBRATION_OPTIONS, "echo_times_ms", "echo_spacing_ms", "tissue", "brain", "version")
        return {name: recipe[name] for name in names if name != "threads"}

    def stored_calibration(self, name: str | None) -> Shared | None:
        """The shared one of that name, if it is still there and suits this run."""
        found = stored(self.output, name) if name else []
        return next((shared for shared in found if shared.options == self.calibration_recipe), None)

    def outputs(self, scan: MeseScan) -> ScanOutputs:
        return ScanOutputs(self.output / scan.folder, scan.name, self.tissue.leads[0])

    @property
    def maps(self) -> list[str]:
        """The outputs that a fit may write."""
        return [*OUTPUTS, *self.tissue.outputs]


def make_request(
    output: Path,
    *,
    derivatives: Sequence[Path] = (),
    filters: Mapping[str, str] | None = None,
    brain: bool = False,
    atlas: Path | None = None,
    atlas_names: Path | None = None,
    echo_times_ms: Any = None,
    echo_spacing_ms: float | None = None,
    report: bool = True,
    distribution: bool = True,
    overwrite: bool = False,
    **options: Any,
) -> Request:
    """Refuse once what would fail every scan. `options` are the fields of `Settings`."""
    echo_times.check_spacing(echo_spacing_ms, None)
    settings, tissue, calibration, checksums = _resolved(Settings(**options))
    atlas, atlas_names = (path and expanded(path).resolve() for path in (atlas, atlas_names))
    anatomy = AnatomyRequest(brain, atlas=atlas, atlas_names=atlas_names)
    anatomy.check()
    anatomy.check_tissue(tissue)
    if atlas_names:
        read_label_names(atlas_names)
    for name, path in (("atlas", atlas), ("atlas_names", atlas_names)):
        checksums[name] = fingerprints([path])[0]["sha256"] if path else None
    filters = {role: NONE if text.lower() == NONE else text for role, text in (filters or {}).items()}
    for role, text in filters.items():
        check_filter(kind_of(role), text)
    datasets = {dataset.root: dataset for dataset in map(Dataset, derivatives)}
    for dataset in datasets.values():
        dataset.participants()  # refuses a folder that has none
    return Request(
        output.resolve(),
        settings,
        tissue,
        calibration,
        anatomy,
        checksums,
        tuple(datasets.values()),
        filters,
        None if echo_times_ms is None else echo_times.given_times_ms(echo_times_ms).tolist(),
        echo_spacing_ms,
        report,
        distribution,
        overwrite,
    )


def _resolved(settings: Settings) -> tuple[Settings, Tissue, Calibration | None, dict[str, str | None]]:
    """With absolute paths; what their files hold; and the checksums that stand for those in the outputs."""
    from t2spectra.fitting.plan import tissue_of

    checksums: dict[str, str | None] = {"model": None}
    if settings.method == "network":
        from t2spectra.estimators.models import load_model, shipped_models

        checksums["model"] = load_model(settings.model).sha256
        if settings.model.lower() not in shipped_models():
            settings = replace(settings, model=str(Path(settings.model).resolve()))
    tissue, calibration, source = tissue_of(settings), None, settings.calibration
    if settings.tissue not in SHIPPED:
        settings = replace(settings, tissue=str(expanded(Path(settings.tissue)).resolve()))
        checksums["tissue"] = f"{tissue.name} {digest(msgspec.to_builtins(tissue))}"
    if source and source.lower() == STUDY:
        settings = replace(settings, calibration=STUDY)
    elif source not in (None, "scan", "none"):
        calibration, settings = read_calibration(source), replace(settings, calibration="file")
        checksums["calibration"] = f"file {digest(as_record(calibration))}"
    return settings, tissue, calibration, checksums
