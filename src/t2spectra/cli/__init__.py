"""The command line. Each command is a module with `add_arguments(parser)` and `run(arguments) -> exit status`.

A command's docstring is its help: a summary line, then examples. Heavy imports wait until `run`.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from t2spectra.core.errors import InputError

COMMANDS = ("demo", "fit", "bids", "models", "simulate", "train", "evaluate", "reproduce")


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"t2spectra {version('t2spectra')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "t2spectra",
        description="T2 distributions and myelin water maps from multi-echo spin-echo MRI.",
        epilog="Start with: t2spectra demo",
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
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
    arguments = build_parser().parse_args(words)
    try:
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
