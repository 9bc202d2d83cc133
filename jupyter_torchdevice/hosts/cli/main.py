"""The command's arguments. The engine is imported only once there is work for it."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from ...version import __version__

_CANNOT_WRITE = 2
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports these signals


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jupyter-torchdevice", description="Find and fix PyTorch device problems, without running any code."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    check = commands.add_parser(
        "check",
        help="report what will fail, and what leaves the GPU idle",
        epilog="The exit status is 0 with no error, 1 with any, and 2 for bad input.",
    )
    port = commands.add_parser(
        "port",
        help="rewrite files to run on the best device of any machine",
        epilog="The exit status is 0 if all is ported, 1 if a model could not be, and 2 for bad input.",
    )
    commands.add_parser("doctor", help="say what this machine has, and try the fixes on its real errors")
    commands.add_parser("install-vscode", help="install the extension for VS Code")
    for command in (check, port):
        command.add_argument("paths", nargs="+", type=Path, metavar="PATH", help=".ipynb and .py files, and folders")
        command.add_argument("--diff", action="store_true", help="show the edits, and write nothing")
    check.add_argument("--fix", action="store_true", help="make the edits, and report what is left")
    check.add_argument(
        "--device", choices=("cuda", "mps", "xpu", "cpu"), help="the machine to assume (default: all but xpu)"
    )
    check.add_argument("--format", choices=("text", "json", "github"), default="text", help="default: text")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack characters that the code has
        if getattr(options, "diff", False) and not sys.stdout.isatty():
            # Windows would change a patch's line ends and its encoding, and it would then match no file.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    gc.disable()  # a trace makes many objects, and frees none until it is over
    try:
        status = _run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # as under `| head`
        _drop_output(sys.stdout)
        return _PIPE_CLOSED
    except OSError as error:  # as when the output goes to a full disk
        _drop_output(sys.stdout)
        with suppress(OSError):
            print(f"error: cannot write the output: {error.strerror}", file=sys.stderr, flush=True)
        _drop_output(sys.stderr)
        return _CANNOT_WRITE
    finally:
        gc.enable()
    return status


def _drop_output(stream: TextIO) -> None:
    """Discard what is left in a stream's buffer, which Python would try to write again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _run(options: argparse.Namespace) -> int:
    if options.command == "install-vscode":
        from ..vscode.install import install

        return install()
    if options.command == "doctor":
        from ..doctor import doctor

        return doctor()
    from . import commands

    if options.command == "port":
        return commands.port(options.paths, options.diff)
    return commands.check(options.paths, options.device, options.format, options.fix, options.diff)
