"""T2 distributions and myelin water maps from multi-echo spin-echo MRI."""

from importlib import import_module
from typing import Any

# Imported on first use, so that the command starts without the numerical libraries.
_HOMES = {
    "fit": "fitting.fit",
    "calibrate": "fitting.calibrate",
    "plan_study": "workflows.planning.study",
    "Forecast": "workflows.planning.forecast",
    "load": "io.load",
    "save": "workflows.save",
    "open_result": "workflows.reopen",
    "find_anatomy": "workflows.anatomy.place",
    "load_map": "io.maps",
    "summarise_regions": "workflows.regions",
    "write_report": "report.page",
    "plot_map": "report.plots",
    "plot_spectrum": "report.plots",
    "plot_decay": "report.plots",
    "Regions": "fitting.regions",
    "Calibration": "core.calibration",
    "Scan": "core.scan",
    "Result": "core.result",
    "Settings": "core.settings",
    "Flag": "core.outputs",
    "InputError": "core.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
