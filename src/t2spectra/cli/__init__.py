"""The command line. Each command is a module with `add_arguments(parser)` and `run(arguments) -> exit status`.

A command's docstring is its help: a summary line, then examples. Heavy imports wait until `run`.
"""

import argparse
import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from t2spectra.core.errors import InputError
from t2spectra.core.paths import expanded
from t2spectra.core.signals import handling

COMMANDS = (
    "demo",
    "fit",
    "regions",
    "bids",
    "calibrate",
    "plan",
    "models",
    "simulate",
    "train",
    "evaluate",
    "reproduce",
)


class _ShowVersion(argparse.Action):
    def __init__(self, option_strings: Sequence[str], dest: str) -> None:
        super().__init__(option_strings, dest, nargs=0, default=argparse.SUPPRESS, help="Show the version and exit.")

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"t2spectra {version('t2spectra')}")
        parser.exit()


class _StoreOnce(argparse.Action):
    """argparse would keep the last of an option's values, and drop the others without a word."""

    def __call__(self, _: object, namespace: argparse.Namespace, values: Any, option: str | None = None) -> None:
        if vars(namespace).setdefault("_typed", {}).setdefault(self.dest, values) not in [values]:
            raise argparse.ArgumentError(self, "is given twice, with different values. Give it once.")
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    """Its commands' parsers are of this class too."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for name, action in ((None, _StoreOnce), ("store", _StoreOnce), ("version", _ShowVersion)):
            self.register("action", name, action)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "t2spectra",
        description="T2 distributions and myelin water maps from multi-echo spin-echo MRI.",
        epilog="Start with: t2spectra demo",
    )
    parser.add_argument("--version", action="version")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        summary, _, examples = (module.__doc__ or "").partition("\n\n")
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=examples,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(words: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that cannot show a name is no reason to fail
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)  # spares the exit a tenth of a second in collecting the libraries' objects
    typed = vars(build_parser().parse_args(words))
    arguments = argparse.Namespace(**{name: expanded(value) for name, value in typed.items()})
    try:
        # A scheduler's request to stop then clears the scratch files, as Ctrl-C does.
        with handling(["SIGTERM"], lambda number, _: sys.exit(128 + number)):
            return int(arguments.run(arguments))
    except (InputError, OSError) as error:
        print(f"t2spectra: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("t2spectra: out of memory. Close other programs, or fit fewer voxels with --mask.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("t2spectra: interrupted.", file=sys.stderr)
        return 130
