"""The options that `fit` and `bids` share, most of them made from `Settings`."""

import argparse
from collections.abc import Callable, Collection
from dataclasses import fields
from typing import Any

from t2spectra.core.settings import Settings


def flag(setting: str) -> str:
    """The option for a setting: its unit moves from the name to the value's placeholder."""
    return "--" + setting.removesuffix("_ms").removesuffix("_deg").replace("_", "-")


def add_echo_times(add: Callable[..., object]) -> None:
    add("--echo-spacing", dest="echo_spacing_ms", type=float, metavar="MS", help="Time between echoes.")
    add("--echo-times", dest="echo_times_ms", metavar="MS,MS,...", help="Every echo's time, or a text or JSON file.")


def add_skips(add: Callable[..., object]) -> None:
    add("--no-report", dest="report", action="store_false", help="Skip the report.")
    add("--no-distribution", dest="distribution", action="store_false", help="Skip the large file of distributions.")


def add_settings(parser: argparse.ArgumentParser, names: Collection[str] | None = None) -> None:
    """All of them, or those named."""
    titles = {None: "fit", "network": "network only", "nnls": "NNLS only"}
    groups = {only: parser.add_argument_group(title) for only, title in titles.items()}
    for setting in fields(Settings):
        if names and setting.name not in names:
            continue
        about = setting.metadata
        details: dict[str, Any] = {"help": about["meaning"]}
        if about["kind"] is bool:
            details["action"] = argparse.BooleanOptionalAction if setting.default is None else "store_true"
        else:
            if about["choices"]:
                details |= {"choices": about["choices"], "type": str.lower}
            else:
                details |= {"type": about["kind"], "metavar": setting.name.rpartition("_")[2].upper()}
            if setting.default is not None:
                details["help"] += f" Default: {setting.default}."
        groups[about["only"]].add_argument(flag(setting.name), dest=setting.name, default=argparse.SUPPRESS, **details)


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings that the user typed, as keywords for `fit`, checked before any file is read."""
    given = {
        setting.name: getattr(arguments, setting.name) for setting in fields(Settings) if setting.name in arguments
    }
    Settings(**given)
    return given
