"""Runs the real daemon on a temporary socket, for tests and benchmarks."""

from __future__ import annotations

import os
import shutil
import signal
import socket as sockets
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import inferd

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("INFERD_BUILD", "build")).resolve()
PATIENCE_S = 60.0


class DaemonError(AssertionError):
    """The daemon did not start, died unasked or did not stop cleanly."""


def free_port() -> int:
    with sockets.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Daemon:
    """One inferd process. close() stops it, and raises DaemonError if it had crashed.

    `env` adds to the environment; a value of None removes a variable. `http` opens a free loopback
    port. `prefix` is a wrapper command that ends by executing the daemon. Other keywords go to Popen.
    """

    def __init__(
        self,
        *flags: object,
        env: Mapping[str, str | None] | None = None,
        socket: str | Path | None = None,
        http: bool = False,
        wait: bool = True,
        prefix: Sequence[object] = (),
        build: Path = BUILD,
        **popen: Any,
    ) -> None:
        # Not pytest's tmp_path, which can be longer than a socket address allows.
        self.directory = Path(tempfile.mkdtemp(prefix="inferd-"))
        self.build = build
        self.socket = str(socket or self.directory / "inferd.sock")
        self.http_port = free_port() if http else 0
        self.url = f"http://127.0.0.1:{self.http_port}"
        self._exit_expected = False
        self._log_path = self.directory / "log"
        self._final_log: str | None = None

        command = [*prefix, build / "inferd", "--socket", self.socket, *flags]
        if http:
            command += ["--http", f"127.0.0.1:{self.http_port}"]
        environment = {**os.environ, "NOTIFY_SOCKET": None, "JOURNAL_STREAM": None, **(env or {})}
        with self._log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [str(part) for part in command],
                env={name: value for name, value in environment.items() if value is not None},
                **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **popen},
            )
        self.pid = self.process.pid
        if wait:
            try:
                self.wait_until_accepting()
            except BaseException:
                self.kill()
                self.close()
                raise

    def __enter__(self) -> Daemon:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def log(self) -> str:
        if self._final_log is not None:
            return self._final_log
        return self._log_path.read_text(errors="replace")

    def wait_until(self, condition: Callable[[], object], what: str, timeout: float = PATIENCE_S) -> None:
        deadline = time.monotonic() + timeout
        while True:
            status = self.process.poll()
            if condition():
                return
            if status is not None:
                raise self._error(f"{_describe_exit(status)} while waiting for {what}")
            if time.monotonic() > deadline:
                raise self._error(f"gave no sign of {what} in {timeout:g} s")
            time.sleep(0.005)

    def wait_until_accepting(self) -> None:
        self.wait_until(lambda: _accepts(sockets.AF_UNIX, self.socket), "its socket")
        if self.http_port:
            self.wait_until(lambda: _accepts(sockets.AF_INET, ("127.0.0.1", self.http_port)), "its port")

    def wait_for_log(self, text: str, timeout: float = PATIENCE_S) -> None:
        self.wait_until(lambda: text in self.log(), repr(text), timeout)

    def client(self, **options: Any) -> inferd.Client:
        import inferd

        return inferd.Client(socket=self.socket, **options)

    def ctl(self, *arguments: object, **run: Any) -> subprocess.CompletedProcess[str]:
        """Runs inferctl against this daemon."""
        command = [str(part) for part in (self.build / "inferctl", *arguments)]
        environment = {**os.environ, "INFERD_SOCKET": self.socket}
        options = {"capture_output": True, "text": True, "timeout": 2 * PATIENCE_S, "env": environment}
        return subprocess.run(command, **{**options, **run})

    def rss_bytes(self) -> int:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def wait_exit(self, timeout: float = PATIENCE_S) -> int:
        """Waits for an exit that the caller expects and judges, and returns its status."""
        self._exit_expected = True
        try:
            return self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
            raise self._error(f"did not exit in {timeout:g} s") from None

    def stop(self) -> int:
        self.process.send_signal(signal.SIGTERM)
        return self.wait_exit()

    def kill(self) -> None:
        self.process.kill()
        self.wait_exit()

    def close(self) -> None:
        if self._final_log is not None:
            return
        try:
            if not self._exit_expected and (status := self.stop()) != 0:
                raise self._error(_describe_exit(status))
        finally:
            self._final_log = self.log()
            shutil.rmtree(self.directory, ignore_errors=True)

    def _error(self, what: str) -> DaemonError:
        return DaemonError(f"the daemon {what}. Its log ends:\n{self.log()[-8000:]}")


def _accepts(family: sockets.AddressFamily, address: str | tuple[str, int]) -> bool:
    with sockets.socket(family) as probe:
        return probe.connect_ex(address) == 0


def _describe_exit(status: int) -> str:
    return f"died of {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
