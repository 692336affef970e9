"""`python -m inferd exec` with no daemon beforehand."""

import os
import signal
import socket
import stat
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import inferd
from support.daemon_process import BUILD, PATIENCE_S
from support.installed import MODEL, SEVEN

# Both usual sockets are in the test's folder, so that no daemon of this machine is found.
EXEC = """
import os, sys, inferd._channel, inferd.__main__
inferd._channel.SYSTEM_SOCKET = os.environ["XDG_RUNTIME_DIR"] + "/system.sock"
sys.exit(inferd.__main__.main(["exec", *sys.argv[1:]]))
"""
TELL = 'echo "$INFERD_SOCKET"; '
WORKER = f"""
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession("{MODEL}")
while True:
    print(session.run(None, {{"picture": numpy.load("{SEVEN}")}})[0].argmax(), flush=True)
    if not sys.stdin.readline():
        break
"""


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.fixture
def start(home):
    """Runs a shell script under exec. The scripts end when their input does."""
    started = []

    def start_script(script, *flags, **variables):
        env = {name: value for name, value in os.environ.items() if name != "INFERD_SOCKET"}
        env |= {"PATH": f"{BUILD}:/usr/bin:/bin", "XDG_RUNTIME_DIR": str(home), "TMPDIR": str(home)}
        env |= {"PYTHON": sys.executable, "WORKER": WORKER, **variables}
        command = [sys.executable, "-c", EXEC, *flags, "--", "/bin/sh", "-c", script]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen(command, env=env, text=True, start_new_session=True, **pipes))
        return started[-1]

    yield start_script
    for process in started:
        with process:
            process.stdin.close()


def line(process):
    return process.stdout.readline().strip()


def listener(path):
    with socket.socket(socket.AF_UNIX) as probe:
        probe.connect(path)
        return struct.unpack("3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]


def status_of(pid):
    """State, parent and so on."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return ["Z"]


def await_end(*pids):
    deadline = time.monotonic() + PATIENCE_S
    while any(status_of(pid)[0] != "Z" for pid in pids):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def daemon_and_keeper(path):
    daemon = listener(path)
    return daemon, int(status_of(daemon)[1])


def test_workers_share_one_copy_behind_a_socket_that_only_the_user_can_reach(start, home):
    process = start(TELL + 'exec 3<&0; for _ in 1 2; do "$PYTHON" -c "$WORKER" <&3 & done; wait', "--strict")
    path = line(process)
    assert process.stdout.read(4).split() in (["7", "7"], ["77"])
    assert stat.S_IMODE(Path(path).parent.stat().st_mode) == 0o700
    with inferd.Client(path) as client:
        assert [model["requests"] for model in client.stats()["models"]] == [2]
    helpers = daemon_and_keeper(path)
    assert process.communicate() == ("", "")
    await_end(*helpers)
    assert list(home.iterdir()) == []


def test_the_command_keeps_its_process_id_and_exit_status_and_has_no_other_child(start):
    script = "import os; print(os.getpid()); os.waitpid(-1, os.WNOHANG)"
    process = start(f"exec \"$PYTHON\" -c '{script}'")
    output, errors = process.communicate()
    assert (int(output), process.returncode) == (process.pid, 1)
    assert "ChildProcessError" in errors


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_the_daemon_ends_when_a_signal_ends_the_command(start, home, number):
    process = start(TELL + "exec cat")
    helpers = daemon_and_keeper(line(process))
    os.killpg(process.pid, number)
    assert process.wait() == -number
    await_end(*helpers)
    assert list(home.iterdir()) == []


def test_the_daemon_serves_a_command_that_is_winding_down(start):
    process = start('trap \'"$PYTHON" -c "$WORKER"; exit 3\' INT; ' + TELL + "read _", "--strict")
    daemon, keeper = daemon_and_keeper(line(process))
    os.kill(keeper, signal.SIGTERM)
    os.killpg(process.pid, signal.SIGINT)
    assert line(process) == "7"
    assert status_of(daemon)[0] != "Z"
    assert process.communicate() == ("", "")
    assert process.returncode == 3


def test_the_daemon_outlives_the_command_for_a_detached_descendant(start, home):
    process = start(TELL + "exec 3<&0; env -i setsid cat <&3 >/dev/null 2>&1 &")
    path = line(process)
    assert process.wait() == 0
    assert process.stderr.read() == ""  # The keeper closes it once it has found the descendant.
    helpers = daemon_and_keeper(path)
    process.stdin.close()
    await_end(*helpers)
    assert list(home.iterdir()) == []


def test_a_daemon_that_dies_is_started_again_under_open_sessions(start):
    process = start(TELL + 'exec "$PYTHON" -c "$WORKER"', "--strict")
    path = line(process)
    assert line(process) == "7"
    Path(path).with_name("inferd.log").unlink()  # As a cleaner of /tmp does.
    os.kill(listener(path), signal.SIGKILL)
    output, errors = process.communicate("\n")
    assert output == "7\n"
    assert "starting the private daemon again, since it got signal 9" in errors


def test_the_daemon_ends_with_its_keeper(start):
    daemon, keeper = daemon_and_keeper(line(start(TELL + "exec cat")))
    os.kill(keeper, signal.SIGKILL)
    await_end(daemon)


@pytest.mark.parametrize("name", ["inferd.sock", "system.sock"])
def test_a_daemon_on_a_usual_socket_is_used(start, start_daemon, home, name):
    start_daemon(socket=home / name)
    assert start(TELL).communicate() == ("\n", "")


def test_a_named_socket_is_kept_even_if_nobody_listens(start, home):
    path = str(home / "absent")
    assert start(TELL, "--socket", path).communicate() == (f"{path}\n", "")
    assert start(TELL, INFERD_SOCKET=path).communicate() == (f"{path}\n", "")


def test_without_the_server_the_command_still_runs(start):
    assert start(TELL, PATH="/nonexistent").communicate() == ("\n", "")


def test_a_long_temporary_folder_is_passed_over(start, home):
    (home / ("x" * 100)).mkdir()
    assert listener(line(start(TELL + "exec cat", TMPDIR=str(home / ("x" * 100)))))


def test_a_config_sets_the_daemon_up_and_the_workers_thread_count_does_not(start, home):
    (home / "config.json").write_text(f'{{"models": ["{MODEL}"]}}')
    process = start("inferctl stats --json", "--config", home / "config.json", OMP_NUM_THREADS="1")
    output = process.communicate()[0]
    assert '"digits"' in output
    assert '"source"' in output and "OMP_NUM_THREADS" not in output


def test_a_wrong_config_stops_the_command_with_the_daemons_reason(start, home):
    (home / "config.json").write_text('{"thraeds": 1}')
    process = start("echo ran", "--config", home / "config.json")
    output, errors = process.communicate()
    assert (process.returncode, output) == (125, "")
    assert "thraeds" in errors
    assert [path.name for path in home.iterdir()] == ["config.json"]
