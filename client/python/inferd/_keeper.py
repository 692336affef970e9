"""Keeps a private daemon running for as long as a command and its descendants live.

Usage: _keeper.py PID MARK DAEMON [FLAG]...

It prints the daemon's socket once that listens. It is a program of its own, which imports only the standard
library, because the command replaces the process that started it and may die by any signal.

Descendants are known by their mark: a random value of RLIMIT_LOCKS, a limit that Linux no longer enforces.
Unlike a descriptor, a variable or a process group, that survives whatever a program does to detach itself.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time

_POLL_SECONDS = 0.1
_START_POLL_SECONDS = 0.002
_START_LIMIT_SECONDS = 60
_PR_SET_PDEATHSIG = 1
_LONGEST_FOLDER = 80  # Linux allows a socket's path 107 bytes.
_LOG_LINES = 5
# These address the command, or each of its workers. The daemon does the work of them all.
_COMMANDS_OWN = ("NOTIFY_SOCKET", "OMP_NUM_THREADS")


def _read_proc(pid: str, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""


def _start_time(pid: str) -> bytes | None:
    """Tells a process from a later one with its id. None once it has ended, even if it awaits reaping."""
    fields = _read_proc(pid, "stat").rpartition(b")")[2].split()
    if not fields:
        return None
    state, threads, start_time = fields[0], int(fields[17]), fields[19]
    return None if state in b"ZX" and threads <= 1 else start_time


def _find_marked(mark: str) -> str | None:
    wanted = f"Max file locks {mark} ".encode()
    seen: set[str] = set()
    # A process may fork and end between the listing and its turn, so list until there are no new ones.
    while unseen := set(filter(str.isdigit, os.listdir("/proc"))) - seen:
        for pid in unseen:
            if wanted in b" ".join(_read_proc(pid, "limits").split()) and _start_time(pid):
                return pid
        seen |= unseen
    return None


def _say(message: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, f"inferd: {message}\n".encode(errors="replace"))


def _let_go(descriptor: int) -> None:
    """Whoever reads the other end of a pipe waits for all its writers."""
    with open(os.devnull, "wb") as nothing:
        os.dup2(nothing.fileno(), descriptor)


def _make_folder() -> str:
    for parent in (os.environ.get("TMPDIR", ""), "/tmp", "/dev/shm"):
        if os.path.isabs(parent) and len(os.fsencode(parent)) <= _LONGEST_FOLDER:
            with contextlib.suppress(OSError):
                return tempfile.mkdtemp(prefix="inferd-", dir=parent)
    raise OSError("none of $TMPDIR, /tmp and /dev/shm can hold its socket")


class _Daemon:
    def __init__(self, command: list[str], folder: str) -> None:
        self.socket = os.path.join(folder, "inferd.sock")
        self._log = os.path.join(folder, "inferd.log")
        self._command = [*command, "--socket", self.socket, "--socket-mode", "0600"]
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        prctl = ctypes.CDLL(None).prctl
        with open(self._log, "wb") as log:
            self._process = subprocess.Popen(
                self._command,
                stdout=log,
                stderr=log,
                env={name: value for name, value in os.environ.items() if name not in _COMMANDS_OWN},
                preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL)),
            )
        deadline = time.monotonic() + _START_LIMIT_SECONDS
        while not self._is_listening():
            if ending := self._ending():
                raise OSError(ending)
            if time.monotonic() > deadline:
                raise OSError(f"it did not listen within {_START_LIMIT_SECONDS} s")
            time.sleep(_START_POLL_SECONDS)

    def revive(self) -> None:
        """Open sessions wait for a restart, and load their models again."""
        if ending := self._ending():
            _say(f"starting the private daemon again, since {ending}")
            self.start()

    def stop(self) -> None:
        """No client is left to drain, and the daemon keeps nothing on disk."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def _is_listening(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            return probe.connect_ex(self.socket) == 0

    def _ending(self) -> str | None:
        status = self._process.poll() if self._process else None
        if status is None:
            return None
        cause = f"it exited with status {status}" if status >= 0 else f"it got signal {-status}"
        # Cleaners of /tmp remove a log that has been quiet for days.
        with contextlib.suppress(FileNotFoundError), open(self._log, errors="replace") as log:
            cause = "\n  ".join([cause, *log.read().splitlines()[-_LOG_LINES:]])
        return cause


def _serve_while_alive(pid: str, daemon: _Daemon) -> None:
    start_time = _start_time(pid)
    while start_time and _start_time(pid) == start_time:
        daemon.revive()
        time.sleep(_POLL_SECONDS)


def _keep(pid: str, mark: str, command: list[str]) -> None:
    if not _start_time(pid):
        raise OSError("/proc does not show the command")
    with contextlib.ExitStack() as cleanup:
        folder = _make_folder()
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        daemon = _Daemon(command, folder)
        cleanup.callback(daemon.stop)
        daemon.start()
        os.write(1, os.fsencode(daemon.socket))
        _let_go(1)
        _serve_while_alive(pid, daemon)
        while descendant := _find_marked(mark):
            _let_go(2)
            _serve_while_alive(descendant, daemon)


def main(pid: str, mark: str, *command: str) -> None:
    # The command must not find a child that it never started.
    if os.fork():
        os._exit(0)
    # A service manager signals the whole group, and the command may still have requests to finish.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        _keep(pid, mark, list(command))
    except OSError as error:
        _say(f"cannot run a private daemon: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
