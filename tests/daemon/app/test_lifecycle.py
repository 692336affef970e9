"""Start-up, the service manager's protocol, reloads and the drain."""

import os
import signal
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import inferd
from inferd import _wire as wire
from support.daemon_process import PATIENCE_S
from support.observe import config_flags, refused, wait_for_stat
from support.raw_client import RawClient
from support.workloads import FOREVER, adder, counter

X = {"x": np.zeros(1, np.float32)}


@pytest.fixture
def folder():
    """Short enough for a socket's address."""
    with tempfile.TemporaryDirectory(prefix="inferd-") as path:
        yield Path(path)


class Manager:
    """The receiving end of sd_notify()."""

    def __init__(self, folder):
        self.env = {"NOTIFY_SOCKET": str(folder / "notify")}
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(self.env["NOTIFY_SOCKET"])
        self.socket.settimeout(PATIENCE_S)

    def until(self, wanted):
        """The lines that came before `wanted`."""
        lines = []
        while wanted not in lines:
            lines += self.socket.recv(4096).decode().splitlines()
        return lines[: lines.index(wanted)]


@pytest.fixture
def manager(folder):
    listener = Manager(folder)
    with listener.socket:
        yield listener


def failure_to_start(start_daemon, *flags, **options):
    daemon = start_daemon(*flags, wait=False, **options)
    return daemon.wait_exit(), daemon.log()


def test_version_help_and_wrong_usage(build_dir):
    def run(*flags):
        return subprocess.run([build_dir / "inferd", *flags], capture_output=True, text=True, env={})

    assert all(word in run("--version").stdout for word in ("inferd", "oneDNN 3.", "instruction set"))
    assert "--drain-delay" in run("--help").stdout
    wrong = run("--thread", "2")
    assert wrong.returncode == 2
    assert "--threads" in wrong.stderr


def test_a_stale_socket_is_replaced_and_a_live_one_is_an_error(start_daemon, folder):
    path = folder / "made" / "inferd.sock"
    first = start_daemon(socket=path)
    status, log = failure_to_start(start_daemon, socket=path)
    assert status == 1
    assert "already listening" in log
    assert first.client().ready()
    first.kill()
    assert path.exists()
    second = start_daemon("--socket-mode", "604", socket=path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o604
    assert second.stop() == 0
    assert not path.exists()


def test_start_up_failures_name_their_cause_and_leave_no_socket(start_daemon, folder):
    (folder / "file").write_text("precious")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, path, cause in [
            ((), "file", "not a socket"),
            ((), "n" * 200, "Linux allows 107"),
            (("--models", folder / "absent"), "a", "absent"),
            (("--socket-group", "no-such-group"), "a", "no-such-group"),
            (("--http", f"127.0.0.1:{taken.getsockname()[1]}"), "a", "already in use"),
        ]:
            status, log = failure_to_start(start_daemon, *flags, socket=folder / path)
            assert (status, cause in log) == (1, True), log
    assert os.listdir(folder) == ["file"]
    assert (folder / "file").read_text() == "precious"


def test_a_socket_folder_that_may_not_be_made_is_not_reported_as_missing(start_daemon, folder):
    folder.chmod(0o555)
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    status, log = failure_to_start(start_daemon, socket=folder / "run/inferd.sock", prefix=unprivileged)
    assert status == 1
    assert "INFERD_SOCKET chooses another path): Permission denied" in log


def test_readiness_follows_the_models_and_a_reload_is_announced(start_daemon, folder, manager):
    (folder / "good.onnx").write_bytes(adder())
    (folder / "bad.onnx").write_bytes(b"damaged")
    daemon = start_daemon("--models", folder, env=manager.env)
    assert manager.until("READY=1")[-1] == "STATUS=Serving 1 model, 1 failed"
    daemon.process.send_signal(signal.SIGHUP)
    assert "RELOADING=1" in manager.until("READY=1")
    daemon.process.terminate()
    manager.until("STOPPING=1")
    assert daemon.wait_exit() == 0


def test_the_watchdog_is_fed_also_while_every_worker_is_busy(start_daemon, manager):
    daemon = start_daemon("--threads", 1, env={**manager.env, "WATCHDOG_USEC": "400000"})
    with daemon.client() as client, RawClient(daemon.socket) as raw:
        client.load("counter", counter())
        raw.submit("counter", FOREVER)
        for _ in range(8):
            manager.until("WATCHDOG=1")
        assert client.stats()["requests"]["running"] == 1


def test_a_bad_config_leaves_the_old_one_in_force(start_daemon, folder):
    daemon = start_daemon(*config_flags(folder, user_defaults={"models": 1}))
    with daemon.client() as client:
        client.load("a", adder())
        (folder / "config.json").write_text('{"user_defaults": {"handles": 0},\n "thread": 2}')
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log("old config stays in force")
        client.tensor(1)
        config_flags(folder, user_defaults={"handles": 0}, threads=7)
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log("reloaded")
        assert '"threads" takes effect only after a restart' in daemon.log()
        with refused("too_large", "0 handles"):
            client.tensor(1)


def test_a_passed_socket_holds_connections_across_a_restart(start_daemon, folder):
    path = folder / "inferd.sock"
    (folder / "adder.onnx").write_bytes(adder())
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        prefix = ["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null', "sh"]
        for _ in range(2):
            with RawClient(str(path), greet=False) as early:
                early.send(wire.HELLO, wire.number_field(wire.TAG_PROTOCOL, 1))
                early.submit("adder", X)
                daemon = start_daemon(
                    "--models", folder, socket=path, prefix=prefix, stdin=listener, wait=False
                )
                assert early.receive().code == "ok"
                assert early.receive().array() == 1
            assert daemon.stop() == 0
            assert "from the service manager" in daemon.log()


def test_the_journal_gets_priorities_only_when_stderr_is_its_stream(start_daemon, folder):
    with (folder / "journal").open("w") as journal:
        file = os.fstat(journal.fileno())
        env = {"JOURNAL_STREAM": f"{file.st_dev}:{file.st_ino}"}
        start_daemon("--threads", os.cpu_count() + 1, env=env, stderr=journal).stop()
    assert {line[:3] for line in (folder / "journal").read_text().splitlines()} == {"<4>", "<6>"}
    elsewhere = start_daemon(env=env)
    elsewhere.wait_for_log("Z info: ")


def test_sigterm_finishes_the_requests_in_hand(start_daemon):
    daemon = start_daemon()
    with daemon.client() as idle, RawClient(daemon.socket) as raw:
        idle.load("counter", counter())
        for _ in range(4):
            raw.submit("counter", {"x": np.array(100_000)})
        daemon.process.terminate()
        assert [raw.receive().array() for _ in range(4)] == [100_000] * 4
        assert daemon.wait_exit() == 0


@pytest.mark.parametrize("ending", ["time-out", "second signal"])
def test_an_endless_request_cannot_hold_up_the_exit(start_daemon, ending):
    daemon = start_daemon("--drain-timeout", 0.2 if ending == "time-out" else 3600)
    with daemon.client() as client, RawClient(daemon.socket) as raw:
        client.load("counter", counter())
        raw.submit("counter", FOREVER)
        wait_for_stat(daemon, client, "requests", "running", 1)
        daemon.process.terminate()
        if ending == "second signal":
            daemon.wait_until(lambda: not os.path.exists(daemon.socket), "the drain")
            assert "shutting down" in raw.infer("counter", FOREVER).text
            daemon.process.send_signal(signal.SIGINT)
        assert daemon.wait_exit() == 0
        assert raw.is_closed_by_daemon()


def test_during_the_drain_delay_it_serves_but_is_not_ready(start_daemon):
    daemon = start_daemon("--drain-delay", 3600)
    daemon.process.terminate()
    daemon.wait_for_log("stopping in")
    with inferd.Client(socket=daemon.socket) as client:
        assert not client.ready()
        client.load("adder", adder())
        assert client.infer("adder", X)["y"] == 1
    assert daemon.stop() == 0


def test_it_serves_with_its_standard_descriptors_closed(start_daemon):
    daemon = start_daemon("--log-level", "debug", prefix=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"])
    with daemon.client() as client:
        client.load("adder", adder())
        assert client.infer("adder", X)["y"] == 1
