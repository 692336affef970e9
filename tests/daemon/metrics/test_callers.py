"""Who is calling, in stats and top. The checks are on counts and order, never on speed."""

import json
import os
import pty
import pwd
import socket
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from support.small_models import FOREVER, counter, save, scale
from support.web import ONE, message, wait_until_ready

X = {"x": np.ones((1, 1), np.float32)}


@pytest.fixture
def server(start_daemon, tmp_path):
    save(scale(), tmp_path / "m.onnx")
    save(counter(), tmp_path / "counter.onnx")
    return wait_until_ready(start_daemon("--models", tmp_path, http=True))


def users(server, *command):
    found = json.loads(server.ctl(*command or ["stats"], "--json").stdout)["users"]
    return {user["uid"]: user for user in found}


def processes(server, *command):
    return {each["pid"]: each for each in users(server, *command)[os.getuid()]["processes"]}


@pytest.mark.parametrize("command", [["stats"], ["top", "--interval=0.01"]])
def test_a_process_is_shown_with_its_name_rate_and_memory(server, command):
    with server.client() as client:
        tensor = client.tensor((1 << 20,), np.uint8)
        for _ in range(20):
            client.infer("m", X)
        own = processes(server, *command)[os.getpid()]
        table = server.ctl(*command).stdout.partition("CALLER")[2].splitlines()
    name = Path("/proc/self/comm").read_text()[:-1]
    assert (own["name"], own["requests"], own["errors"], own["queued"]) == (name, 20, 0, 0)
    assert own["memory_bytes"] >= np.asarray(tensor).nbytes
    assert 0 < own["rate"] < 25 and own["error_rate"] == 0 and own["core_ns"] > 0
    assert table[1].split()[0] == pwd.getpwuid(os.getuid()).pw_name
    assert table[2].split()[:2] == [name, str(os.getpid())]


def test_a_request_that_has_not_ended_puts_its_process_first(server, tmp_path):
    np.save(tmp_path / "trips.npy", FOREVER["trips"])
    command = [server.build / "inferctl", "run", "counter", tmp_path / "trips.npy", "--socket", server.socket]
    with server.client() as client, subprocess.Popen(command) as hog:
        try:
            client.infer("m", X)
            server.wait_until(
                lambda: processes(server).get(hog.pid, {}).get("core_share", 0) > 0.02, "its share"
            )
            first = next(iter(processes(server).values()))
        finally:
            hog.kill()
    assert (first["pid"], first["name"], first["queued"], first["requests"]) == (hog.pid, "inferctl", 1, 0)
    server.wait_until(lambda: processes(server)[hog.pid]["errors"] == 1, "the cancellation")
    earlier, later = processes(server)[hog.pid], processes(server)[hog.pid]
    assert later["core_share"] <= earlier["core_share"] and later["queued"] == 0


def post_from(server, address, model):
    with socket.create_connection(("127.0.0.1", server.http_port), source_address=(address, 0)) as connection:
        connection.sendall(message(f"/v2/models/{model}/infer", ONE, {"Connection": "close"}))
        while connection.recv(4096):
            pass


def test_addresses_that_connect_for_each_request_are_counted(server):
    for _ in range(3):
        post_from(server, "127.0.0.2", "m")
        post_from(server, "127.0.0.3", "absent")
    remote = users(server)[None]
    counts = {each["address"]: (each["requests"], each["errors"]) for each in remote["processes"]}
    assert counts == {"127.0.0.2": (3, 0), "127.0.0.3": (3, 3)}
    assert (remote["name"], remote["requests"], remote["errors"]) == ("(TCP)", 6, 3)


def test_only_the_latest_departed_callers_are_kept(server):
    for number in range(3, 103):
        post_from(server, f"127.0.0.{number}", "m")
        post_from(server, "127.0.0.2", "m")
    remote = users(server)[None]
    counts = {each["address"]: each["requests"] for each in remote["processes"]}
    assert 64 <= len(counts) <= 66
    assert (counts["127.0.0.2"], counts["127.0.0.102"], remote["requests"]) == (100, 1, 200)


def test_on_a_small_terminal_each_user_keeps_some_lines(server):
    for number in range(2, 30):
        post_from(server, f"127.0.0.{number}", "m")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (16, 100))
    server.ctl("top", "--count=1", "--interval=0.01", capture_output=False, stdout=terminal, check=True)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as file, suppress(OSError):  # A terminal ends with EIO.
        while piece := file.read(4096):
            shown += piece
    lines = shown.decode().splitlines()
    assert len(lines) < 16
    assert {"m", "counter", "(TCP)", "inferctl"} <= {line.split()[0] for line in lines if line}
