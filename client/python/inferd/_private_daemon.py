"""Starts a daemon for this process and its descendants alone. _keeper.py ends it when they have ended."""

from __future__ import annotations

import importlib
import importlib.util
import os
import random
import resource
import shutil
import subprocess
import sys

from ._channel import dial, socket_paths
from ._errors import Error

_RLIMIT_LOCKS = 10


def is_needed() -> bool:
    """Whether no socket is named, and none of the usual ones has a daemon that this user can reach."""
    if os.environ.get("INFERD_SOCKET"):
        return False
    try:
        dial(socket_paths(None), blocking=False).close()
    except Error as error:
        return error.code != "overloaded"
    return False


def find_program() -> str | None:
    if importlib.util.find_spec("inferd_server"):
        return str(importlib.import_module("inferd_server").program("inferd"))
    return shutil.which("inferd")


def start(program: str, config: str | None) -> str | None:
    """Gives the socket. If the daemon does not start, this gives None, and the reason is on standard error."""
    hard_limit = resource.getrlimit(_RLIMIT_LOCKS)[1]
    highest = 2**62 if hard_limit == resource.RLIM_INFINITY else hard_limit
    mark = random.randint(highest // 2, highest)
    keeper = [sys.executable, "-I", "-S", os.path.join(os.path.dirname(__file__), "_keeper.py")]
    daemon = [program, *(["--config", config] if config else ["--log-level", "warning"])]
    # In a session of its own, the daemon is out of reach of Ctrl-C, and serves while the command winds down.
    socket = subprocess.run(
        [*keeper, str(os.getpid()), str(mark), *daemon],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ).stdout
    resource.setrlimit(_RLIMIT_LOCKS, (mark, hard_limit))
    return os.fsdecode(socket) or None
