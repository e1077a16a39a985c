"""What the user asked of every scan of a study."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from t2spectra.core.calibration import Calibration
from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.settings import Settings
from t2spectra.core.tissue import BRAIN, SHIPPED, Tissue
from t2spectra.io import echo_times
from t2spectra.io.bids.calibrations import digest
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
    from t2spectra.fitting.plan import tissue_of

    echo_times.check_spacing(echo_spacing_ms, None)
    checksums: dict[str, str | None] = {"model": None}
    if Settings(**options).method == "network":
        from t2spectra.estimators.models import load_model, shipped_models

        model = str(options.get("model", Settings.model))
        checksums["model"] = load_model(model).sha256
        options["model"] = model if model.lower() in shipped_models() else str(Path(model).resolve())
    tissue = tissue_of(Settings(**options))
    if (named := Settings(**options).tissue) not in SHIPPED:
        options["tissue"] = str(Path(named).expanduser().resolve())
        checksums["tissue"] = f"{tissue.name} {digest(msgspec.to_builtins(tissue))}"
    calibration, source = None, Settings(**options).calibration
    if source and source.lower() == STUDY:
        options["calibration"] = STUDY
    elif source not in (None, "scan", "none"):
        calibration, options["calibration"] = read_calibration(source), "file"
        checksums["calibration"] = f"file {digest(as_record(calibration))}"
    atlas, atlas_names = (path and path.expanduser().resolve() for path in (atlas, atlas_names))
    anatomy = AnatomyRequest(brain, atlas=atlas, atlas_names=atlas_names)
    anatomy.check()
    anatomy.check_tissue(tissue)
    if atlas_names:
        read_label_names(atlas_names)
    for name, path in (("atlas", atlas), ("atlas_names", atlas_names)):
        checksums[name] = fingerprints([path])[0]["sha256"] if path else None
    for role, text in (filters or {}).items():
        check_filter(kind_of(role), text)
    datasets = {dataset.root: dataset for dataset in map(Dataset, derivatives)}
    for dataset in datasets.values():
        dataset.participants()
    return Request(
        output.resolve(),
        Settings(**options),
        tissue,
        calibration,
        anatomy,
        checksums,
        tuple(datasets.values()),
        {role: NONE if text.lower() == NONE else text for role, text in (filters or {}).items()},
        None if echo_times_ms is None else echo_times.given_times_ms(echo_times_ms).tolist(),
        echo_spacing_ms,
        report,
        distribution,
        overwrite,
    )
