"""inferd's programs, with the libraries that they need. The package `inferd` is the client."""

import os
import signal
import sys
from typing import NoReturn


def program(name: str) -> str:
    """The path of "inferd" or "inferctl"."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", name)


def _become(name: str) -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program(name), [program(name), *sys.argv[1:]])


def inferd() -> NoReturn:
    _become("inferd")


def inferctl() -> NoReturn:
    _become("inferctl")
