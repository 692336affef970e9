"""python -m inferd exec -- COMMAND"""

from __future__ import annotations

import argparse
import os
import signal
import sys

from . import __version__, _private_daemon
from ._wire import PADDINGS, PRECISIONS

_EXIT_OWN_FAILURE = 125  # As with env and timeout.


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m inferd")
    parser.add_argument("--version", action="version", version=f"inferd {__version__}")
    run = parser.add_subparsers(required=True, dest="action").add_parser(
        "exec",
        usage="%(prog)s [--socket PATH | --config FILE] [--strict] [--precision P] [--padding skip] -- COMMAND...",
        help="run a program, and the workers that it starts, with ONNX Runtime's sessions sent to the daemon",
    )
    daemon = run.add_mutually_exclusive_group()
    daemon.add_argument(
        "--socket", metavar="PATH", help="the daemon's socket (default: the usual one, else a private daemon)"
    )
    daemon.add_argument("--config", metavar="FILE", help="start a private daemon with these settings")
    run.add_argument(
        "--strict", action="store_true", help="fail where a session would fall back to ONNX Runtime"
    )
    run.add_argument("--precision", choices=PRECISIONS, help="the precision of the sessions (default: f32)")
    run.add_argument(
        "--padding", choices=PADDINGS, help="with skip, outputs at padded positions may be zeros"
    )
    run.add_argument("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    options = parser.parse_args(arguments)
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command:
        run.error("give a command to run")
    return options


def _provide_daemon(config: str | None) -> None:
    """Without a daemon the command can still run, on ONNX Runtime, unless it was to have a certain one."""
    if not config and not _private_daemon.is_needed():
        return
    program = _private_daemon.find_program()
    if program and (socket := _private_daemon.start(program, config)):
        os.environ["INFERD_SOCKET"] = socket
    elif config:
        if not program:
            print("inferd: --config needs the server: install the wheel inferd_server", file=sys.stderr)
        sys.exit(_EXIT_OWN_FAILURE)


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    boot = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_boot")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [boot, os.environ.get("PYTHONPATH")]))
    if options.socket:
        os.environ["INFERD_SOCKET"] = os.path.abspath(options.socket)
    if options.strict:
        os.environ["INFERD_STRICT"] = "1"
    if options.precision:
        os.environ["INFERD_PRECISION"] = options.precision
    if options.padding:
        os.environ["INFERD_PADDING"] = options.padding
    _provide_daemon(options.config)
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(options.command[0], options.command)
    except OSError as error:
        print(f"inferd: cannot run {options.command[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
