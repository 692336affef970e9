"""The package's life under a real systemd, in order. boot.sh runs this inside a throwaway system."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

MODELS = Path("/var/lib/inferd/models")
CONFIG = Path("/etc/inferd/config.json")
DROP_IN = Path("/run/systemd/system/inferd.service.d/test.conf")

# Answers once for each line of its input.
SESSION = """
import sys, inferd, numpy
session = inferd.InferenceSession("/home/member/mine.onnx")
for _ in sys.stdin:
    print(session.run(None, {"picture": numpy.load("/test/digit-7.npy")})[0].argmax(), flush=True)
"""
CLIENT = """
import sys, inferd, numpy
print(inferd.Client().infer(sys.argv[1], {"picture": numpy.load("/test/digit-7.npy")})["probabilities"].argmax())
"""

pytestmark = pytest.mark.skipif(not Path("/test/inferd.deb").exists(), reason="run by make test-systemd")


def as_user(user):
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]


def attempt(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def run(*command):
    result = attempt(*command)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def service(name):
    return run("systemctl", "show", "--value", "-p", name, "inferd.service")


def journal(*options):
    run("journalctl", "--sync")
    return run("journalctl", "-u", "inferd.service", "-o", "cat", *options)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def classify(model="digits", user="member"):
    return run(*as_user(user), "python3", "-c", CLIENT, model)


def stats():
    return json.loads(run("inferctl", "stats", "--json"))


@pytest.fixture
def ask_session():
    """Asks one session, which stays open, on a model that the daemon could not open itself."""
    command = [*as_user("member"), "python3", "-c", SESSION]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:

        def ask():
            print(file=worker.stdin, flush=True)
            return worker.stdout.readline().strip()

        assert ask() == "7"
        yield ask


@pytest.fixture
def override():
    def apply(settings):
        DROP_IN.parent.mkdir(exist_ok=True)
        DROP_IN.write_text(f"[Service]\n{settings}\n")
        run("systemctl", "daemon-reload")
        run("systemctl", "restart", "inferd")

    yield apply
    apply("")


def test_installing_opens_the_socket_and_starts_no_daemon():
    run("dpkg", "-i", "/test/inferd.deb")
    shutil.copy("/test/digits.onnx", MODELS)
    run("useradd", "--create-home", "--groups", "inferd", "member")
    run("useradd", "--create-home", "outsider")
    run("install", "-o", "member", "-m", "600", "/test/digits.onnx", "/home/member/mine.onnx")
    assert run("systemctl", "is-enabled", "inferd.socket") == "enabled"
    assert run("systemctl", "is-active", "inferd.socket") == "active"
    assert service("ActiveState") == "inactive"


def test_a_members_first_request_starts_the_daemon():
    assert classify() == "7"
    eventually(lambda: service("ActiveState") == "active")
    assert Path("/proc", service("MainPID")).owner() == "inferd"
    assert "model" in service("StatusText")


def test_an_outsider_is_refused():
    result = attempt(*as_user("outsider"), "inferctl", "list")
    assert result.returncode == 1
    assert "permission" in result.stderr.lower()


def test_a_member_cannot_unload_a_shared_model():
    assert attempt(*as_user("member"), "inferctl", "unload", "digits").returncode == 1
    assert classify() == "7"


def test_a_session_opens_a_model_in_the_users_home(ask_session):
    assert attempt(*as_user("inferd"), "cat", "/home/member/mine.onnx").returncode != 0
    assert ask_session() == "7"


def test_reload_applies_the_config_in_the_same_process():
    before = service("MainPID")
    run("install", "-D", "/test/digits.onnx", "/srv/more/extra.onnx")
    CONFIG.write_text(CONFIG.read_text().replace('"models": [', '"models": ["/srv/more", '))
    run("systemctl", "reload", "inferd")
    eventually(lambda: "extra" in run("inferctl", "list"))
    assert classify("extra") == "7"
    assert service("MainPID") == before


def test_reload_refuses_a_bad_config_and_the_old_one_stays():
    good = CONFIG.read_text()
    CONFIG.write_text('{"modles": []}')
    result = attempt("systemctl", "reload", "inferd")
    CONFIG.write_text(good)
    assert result.returncode != 0
    assert "modles" in journal()
    assert classify("extra") == "7"


def test_logs_reach_the_journal_with_their_priorities():
    (MODELS / "broken.onnx").write_text("<html>")
    run("systemctl", "reload", "inferd")
    eventually(lambda: "broken" in journal("-p", "warning"))
    (MODELS / "broken.onnx").unlink()
    assert "digits" in journal("-p", "info")
    assert "digits" not in journal("-p", "warning")


def test_a_session_carries_on_after_sigkill(ask_session):
    killed = service("MainPID")
    os.kill(int(killed), signal.SIGKILL)
    assert ask_session() == "7"
    assert service("MainPID") not in (killed, "0")


def test_connections_made_during_a_restart_are_served():
    folder = Path("/run/inferd").stat().st_ino
    run("systemctl", "restart", "--no-block", "inferd")
    for _ in range(20):
        assert "digits" in run("inferctl", "list")
    assert Path("/run/inferd").stat().st_ino == folder


def test_the_watchdog_spares_an_idle_daemon_and_ends_a_stopped_one(override):
    override("WatchdogSec=2s\nTimeoutAbortSec=2s\nLimitCORE=0")
    stopped = service("MainPID")
    time.sleep(5)
    assert service("MainPID") == stopped
    os.kill(int(stopped), signal.SIGSTOP)
    eventually(lambda: service("MainPID") not in (stopped, "0"))
    assert "Watchdog timeout" in journal()
    assert classify() == "7"


def test_the_units_limits_become_the_daemons_budgets(override):
    override("CPUQuota=100%\nMemoryMax=600M")
    if not Path(f"/sys/fs/cgroup{service('ControlGroup')}/cpu.max").exists():
        pytest.skip("the host gives this container no cgroup controllers")
    assert stats()["threads"]["budget"] == 1
    assert stats()["memory"]["limit_bytes"] <= 600 * 2**20


def test_a_tcp_connection_starts_the_daemon():
    run("systemctl", "stop", "inferd.service")
    run("systemctl", "start", "inferd-http.socket")
    with urllib.request.urlopen("http://127.0.0.1:8000/v2/models/digits", timeout=60) as reply:
        assert json.load(reply)["inputs"][0]["name"] == "picture"


def test_the_http_socket_binds_an_address_that_is_not_up_yet():
    assert run("systemctl", "show", "--value", "--property=FreeBind", "inferd-http.socket") == "yes"


def test_a_user_without_the_group_runs_a_daemon_of_their_own():
    uid = run("id", "-u", "outsider")
    run("systemctl", "start", f"user@{uid}.service")
    outsider = [*as_user("outsider"), "env", f"XDG_RUNTIME_DIR=/run/user/{uid}"]
    run(*outsider, "install", "-D", "/test/digits.onnx", "/home/outsider/.local/share/inferd/models/own.onnx")
    run(*outsider, "systemctl", "--user", "start", "inferd.socket")
    assert run(*outsider, "python3", "-c", CLIENT, "own") == "7"


def test_the_sandbox_scores_two_or_lower():
    score = float(re.search(r"Overall exposure.*: ([\d.]+)", run("systemd-analyze", "security", "inferd"))[1])
    print(f"exposure {score}", end=" ")
    assert score <= 2.0


def test_an_upgrade_keeps_config_models_and_sessions(ask_session, tmp_path):
    config, old_daemon, folder = CONFIG.read_text(), service("MainPID"), Path("/run/inferd").stat().st_ino
    run("dpkg-deb", "--raw-extract", "/test/inferd.deb", tmp_path / "next")
    control = tmp_path / "next/DEBIAN/control"
    control.write_text(re.sub(r"(?m)^Version: .*", r"\g<0>.1", control.read_text()))
    run("dpkg-deb", "-Znone", "--build", tmp_path / "next", tmp_path / "next.deb")
    run("dpkg", "-i", tmp_path / "next.deb")
    assert service("MainPID") != old_daemon
    assert CONFIG.read_text() == config
    assert Path("/run/inferd").stat().st_ino == folder
    assert classify() == classify("extra") == ask_session() == "7"


def test_removing_stops_the_daemon_and_keeps_config_and_models():
    run("dpkg", "--remove", "inferd")
    assert service("ActiveState") == "inactive"
    assert "/srv/more" in CONFIG.read_text()
    run("dpkg", "--purge", "inferd")
    assert (MODELS / "digits.onnx").exists()
