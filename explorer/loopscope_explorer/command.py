"""The `loopscope` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import loopscope as ls
from loopscope.inspection.text import loopscope_command

from . import benchmarks
from .benchmarks.figures import WrongResult
from .cli import doctor, lab, shell


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=loopscope_command().replace("%", "%%"), description="A schedule explorer with its own tensor compiler."
    )
    parser.add_argument("--version", action="version", version=ls.__version__)
    commands = parser.add_subparsers(dest="command", metavar="command")
    opening = commands.add_parser(
        "lab",
        help="open JupyterLab on the course",
        epilog="Other options, such as --no-browser or --port 9000, go to JupyterLab.",
        allow_abbrev=False,
    )
    opening.add_argument(
        "--folder",
        type=Path,
        default=Path(lab.FOLDER),
        help="where your copies of the notebooks are kept (default: %(default)s)",
    )
    commands.add_parser("doctor", help="report compilers and devices, and run a kernel")
    timing = commands.add_parser("bench", help="measure speed against NumPy and against the goals")
    timing.add_argument(
        "suites", nargs="*", metavar="suite", help=f"any of {', '.join(benchmarks.SUITES)} (default: all)"
    )
    timing.add_argument(
        "--models",
        type=Path,
        metavar="FOLDER",
        help=f"ONNX files, or one such file, for the suites {', '.join(benchmarks.ON_MODELS)}",
    )
    shell.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, others = parser.parse_known_args(arguments)
    if others and options.command != "lab":
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # a console that lacks × or µ
    try:
        match options.command:
            case "lab":
                return lab.run(options.folder, others)
            case "doctor":
                return doctor.run()
            case "tune":
                return shell.tune(options)
            case "export":
                return shell.export(options)
            case "grade":
                return shell.grade(options)
            case "bench":
                known, folder = [*benchmarks.SUITES, *benchmarks.ON_MODELS], options.models
                if unknown := [suite for suite in options.suites if suite not in known]:
                    parser.error(f"there is no suite {unknown[0]}; choose from {', '.join(known)}")
                files = [] if folder is None else [folder] if folder.is_file() else sorted(folder.glob("*.onnx"))
                if folder and not files:
                    parser.error(f"there is no ONNX file in {folder}")
                benchmarks.run(options.suites, files)
            case _:
                parser.print_help()
    except (ls.LoopscopeError, WrongResult) as error:
        print(f"loopscope: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
