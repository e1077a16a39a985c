"""A fit's plan and verdict, as `fit.json` holds them."""

from collections.abc import Iterable
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import msgspec

from t2spectra.core.checks import Check, Grade
from t2spectra.core.noise import NoiseModel
from t2spectra.core.plan import MeasuredPools, Plan
from t2spectra.core.protocol import Protocol
from t2spectra.core.result import Result
from t2spectra.core.settings import Settings
from t2spectra.core.tissue import BRAIN, Tissue
from t2spectra.io.results.calibration import as_record, from_record


def describe_plan(result: Result) -> dict[str, Any]:
    plan = result.plan
    return {
        "verdict": result.verdict,
        "checks": describe_checks(result.checks),
        "tissue": _plain(plan.tissue),
        "measured_pools": _plain(plan.measured),
        "settings": plan.settings.recorded(),
        "origins": {setting.name: plan.origins.get(setting.name, "default") for setting in fields(Settings)},
        "calibration": plan.calibration and as_record(plan.calibration),
        "time_scale": plan.time_scale,
        "noise_model": {"name": plan.noise.name} | asdict(plan.noise),
        "protocol": asdict(plan.protocol),
        "left_out_echoes": {str(echo): why for echo, why in plan.left_out.items()},
    }


def _plain(table: Tissue | MeasuredPools | None) -> Any:
    return msgspec.json.decode(msgspec.json.encode(table))


def read_plan(record: dict[str, Any], path: Path) -> Plan:
    """Format 1 has the settings and the protocol alone. Its fits had no calibration, and its origins are unknown."""
    settings = Settings(**{"calibration": "none"} | record["settings"])
    return Plan(
        settings,
        msgspec.convert(record["protocol"], Protocol),
        record.get("origins", {}),
        record["estimator"]["t1_ms"],
        record.get("time_scale", 1.0),
        msgspec.convert(record.get("noise_model", {"coils": settings.coils or 1}), NoiseModel),
        from_record(record["calibration"], path) if record.get("calibration") else None,
        {int(echo): why for echo, why in record.get("left_out_echoes", {}).items()},
        msgspec.convert(record["tissue"], Tissue) if "tissue" in record else BRAIN,
        msgspec.convert(record["measured_pools"], MeasuredPools) if record.get("measured_pools") else None,
    )


def describe_checks(checks: Iterable[Check]) -> list[dict[str, Any]]:
    return [asdict(check) | {"grade": check.grade.name.lower()} for check in checks]


def read_checks(record: dict[str, Any]) -> tuple[Check, ...]:
    return tuple(Check(**check | {"grade": Grade[check["grade"].upper()]}) for check in record.get("checks", ()))
