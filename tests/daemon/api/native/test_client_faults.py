"""Clients, files and surroundings that misbehave. After each, the daemon serves and holds nothing more."""

import contextlib
import fcntl
import os
import random
import resource
import signal
import socket
import struct
import threading
import time

import numpy as np
import pytest

import inferd
from inferd import _wire as wire
from support.daemon_process import PATIENCE_S
from support.observe import cpu_ticks, open_descriptors, refused, wait_for_stat
from support.raw_client import RawClient, infer_frame
from support.workloads import FOREVER, Perceptron, adder, counter

X = {"x": np.zeros(16, np.float32)}
SEED = int(os.environ.get("TEST_SEED", 1))


def assert_serves(client):
    assert client.infer("adder", X)["y"][0] == 1


@pytest.fixture(scope="module")
def daemon(start_module_daemon):
    daemon = start_module_daemon()
    with daemon.client() as client:
        client.load("adder", adder())
        client.load("counter", counter())
    return daemon


@pytest.fixture(autouse=True)
def recovers(daemon):
    with daemon.client() as client:
        assert_serves(client)
        wait_for_stat(daemon, client, "connections", "open", 1)
        descriptors = open_descriptors(daemon)
        yield
        assert_serves(client)
        wait_for_stat(daemon, client, "connections", "open", 1)
        daemon.wait_until(lambda: open_descriptors(daemon) == descriptors, "its descriptors closing")
        wait_for_stat(daemon, client, "memory", "messages_bytes", 0)
        wait_for_stat(daemon, client, "buffers", "live", 0)


def test_a_client_vanishes_at_every_point_of_a_frame(daemon):
    small, large = infer_frame(9, "adder", X), infer_frame(9, "adder", {"x": np.zeros(100_000, np.float32)})
    for part in [*(small[:end] for end in range(0, len(small) + 1, 7)), large[:70_000], large]:
        with RawClient(daemon.socket) as raw:
            raw.submit("counter", FOREVER)
            raw.write(part)


def test_a_client_sends_a_byte_at_a_time(daemon, client):
    with RawClient(daemon.socket, greet=False) as raw:
        hello = wire.frame(wire.HELLO, 1, wire.number_field(wire.TAG_PROTOCOL, 1))
        for byte in hello + infer_frame(2, "adder", X):
            raw.write(bytes([byte]))
            assert_serves(client)
        assert raw.receive().code == "ok"
        assert raw.receive().array()[0] == 1


@pytest.mark.parametrize("count", [1000, 9000], ids=["inline", "shared"])
def test_a_client_that_never_reads_is_no_longer_read_from_and_loses_nothing(daemon, client, count):
    frame = infer_frame(7, "adder", {"x": np.zeros(count, np.float32)})
    with RawClient(daemon.socket) as raw:
        raw.socket.settimeout(0.5)
        sent = 0
        with pytest.raises(TimeoutError):
            while sent < 500 * 2**20:
                sent += raw.socket.send(frame[sent % len(frame) :])
        assert_serves(client)
        assert client.stats()["memory"]["used_bytes"] < 200 * 2**20
        raw.socket.settimeout(60)
        assert {raw.receive().code for _ in range(sent // len(frame))} <= {"ok", "overloaded"}


@pytest.mark.parametrize(("announced", "attached"), [(0, 1), (1, 0), (1, 3), (0, 200), (200, 200)])
def test_descriptors_that_do_not_match_their_frame_end_the_connection(daemon, announced, attached):
    with RawClient(daemon.socket) as raw, open(os.memfd_create("unsealed")) as file:
        raw.write(wire.frame(wire.LIST, 5, b"", announced), [file.fileno()] * attached)
        reasons = ""
        with pytest.raises(ConnectionError):
            while True:
                reasons += raw.receive().text
        assert "descriptors" in reasons


def test_descriptors_that_a_request_has_no_use_for_are_closed(daemon):
    with RawClient(daemon.socket) as raw, open(os.memfd_create("unsealed")) as file:
        assert raw.call(wire.LIST, descriptors=[file.fileno()] * 3).code == "ok"
        assert raw.call(wire.LOAD, descriptors=[file.fileno()] * 2).code == "invalid_argument"
        raw.send(wire.FILES, descriptors=[file.fileno()], to=999)
        assert raw.call(wire.READY).code == "ok"


@pytest.mark.parametrize(
    "parts",
    [
        [wire.frame(wire.LIST, 5, b"", 1)],
        [wire.frame(wire.LIST, 5, b"")],
        [wire.frame(wire.LIST, 5, b"", 1)[:20]],
        [
            wire.frame(wire.HELLO, 1, wire.number_field(wire.TAG_PROTOCOL, 1)),
            wire.frame(wire.LOAD, 5, b"", 1),
        ],
        [bytes([wire.MAGIC]) * 70_000, b"\0"],
        [b"GET /v2 HTTP/1.1\r\n\r\n"],
    ],
    ids=["surplus", "unannounced", "half a frame", "as a model", "unread", "http"],
)
def test_a_passed_socket_that_lingers_holds_up_nothing(daemon, client, parts):
    with socket.create_server(("127.0.0.1", 0)) as deaf, socket.socket(socket.AF_UNIX) as sender:
        with socket.create_connection(deaf.getsockname()) as lingering:
            lingering.setblocking(False)
            with contextlib.suppress(BlockingIOError):
                while True:
                    lingering.send(bytes(2**20))
            lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
            # While it is stopped, so that the daemon's copy is the last to be closed.
            daemon.process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, daemon.pid, os.WSTOPPED)
            sender.connect(daemon.socket)
            sender.sendall(b"".join(parts[:-1]))
            socket.send_fds(sender, parts[-1:], [lingering.fileno()])
        daemon.process.send_signal(signal.SIGCONT)
        sender.settimeout(PATIENCE_S)
        sender.shutdown(socket.SHUT_WR)
        with contextlib.suppress(ConnectionResetError):
            while sender.recv(4096):
                pass
        wait_for_stat(daemon, client, "connections", "open", 2)


@pytest.mark.parametrize(
    ("size", "code"), [(0, "invalid_argument"), (65, "invalid_argument"), (2**31, "too_large")]
)
def test_a_bad_header_is_explained_before_the_connection_ends(daemon, size, code):
    with RawClient(daemon.socket) as raw:
        raw.write(wire.HEADER.pack(wire.MAGIC, wire.LIST, 0, 0, size, 5))
        assert raw.receive().code == code
        assert raw.is_closed_by_daemon()


def test_damaged_requests_each_get_one_reply(daemon):
    print("seed", SEED)
    rng = random.Random(SEED)
    with RawClient(daemon.socket) as raw:
        tensor = wire.tensor_field(wire.TAG_TENSORS, "", wire.PLACE_NONE, 1, [4, 4])
        handle = raw.call(wire.TENSOR_CREATE, tensor).handle
        part = wire.tensor_field(wire.TAG_TENSORS, "x", wire.PLACE_HANDLE, 1, [2, 2], handle, 16)
        target = wire.tensor_field(wire.TAG_OUTPUTS, "y", wire.PLACE_HANDLE, 1, [2, 2], handle, 32)
        originals = [
            infer_frame(9, "adder", X, wire.timeout_field(60) + wire.priority_field(3)),
            infer_frame(9, "adder", {}, part + target),
            wire.frame(wire.TENSOR_RESHAPE, 9, part),
            wire.frame(wire.INFO, 9, wire.model_fields("adder", 1)),
            wire.frame(wire.LOAD, 9, wire.field(wire.TAG_IDENTITY, bytes(32))),
        ]
        for _ in range(4000):
            frame = bytearray(rng.choice(originals))
            for _ in range(rng.randint(1, 3)):
                frame[rng.randrange(wire.HEADER.size, len(frame))] = rng.choice([0, 1, 2, 3, 8, 16, 127, 255])
            raw.write(frame)
            reply = raw.receive()
            assert (reply.id, reply.code == "internal") == (9, False), reply.text


def test_two_thousand_connections_are_served(daemon):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 4096:
        pytest.skip("too few descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(RawClient(daemon.socket)) for _ in range(2000)]
        for raw in clients:
            raw.submit("adder", X)
        assert all(raw.receive().code == "ok" for raw in clients)


def test_out_of_descriptors_it_rests_and_then_recovers(start_daemon):
    daemon = start_daemon()
    with daemon.client() as client:
        client.load("adder", adder())
        limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        with RawClient(daemon.socket, greet=False) as waiting:
            waiting.send(wire.HELLO, wire.number_field(wire.TAG_PROTOCOL, 1))
            daemon.wait_for_log("cannot accept connections")
            ticks = cpu_ticks(daemon)
            time.sleep(0.5)
            assert cpu_ticks(daemon) - ticks < 10, "a busy loop"
            assert client.infer("adder", {"x": np.zeros(100_000, np.float32)})["y"][-1] == 1
            with refused("overloaded", "open files"):
                client.tensor(1)
            with refused("overloaded", "open files"):
                client.load("more", adder())
            resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
            assert waiting.receive().code == "ok"
        client.load("more", adder())


@pytest.mark.parametrize("reader", ["gone", "stalled", "stalled to the end"])
def test_the_logs_reader_cannot_stop_the_daemon(start_daemon, reader):
    read_end, write_end = os.pipe()
    fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, 4096)
    daemon = start_daemon("--log-level", "debug", stderr=write_end)
    os.close(write_end)
    with open(read_end) as log, daemon.client() as client:
        if reader == "gone":
            log.close()
        for _ in range(3500):
            with socket.socket(socket.AF_UNIX) as rude:
                rude.connect(daemon.socket)
                rude.sendall(bytes([wire.MAGIC]) + b"\xff" * 15)
                rude.recv(1)
        client.load("adder", adder())
        assert_serves(client)
        if reader == "stalled":
            assert any("dropped" in line for line in log)
        assert daemon.stop() == 0


def test_files_that_change_or_vanish_do_not_touch_a_loaded_model(client, tmp_path):
    model = Perceptron(64, 3)
    client.load("loaded", model.save_with_external_data(tmp_path / "model.onnx"))
    os.truncate(tmp_path / "w0", 0)
    (tmp_path / "w1").write_bytes(bytes(64 * 64 * 4))
    (tmp_path / "w2").unlink()
    os.truncate(tmp_path / "model.onnx", 0)
    model.check(model.rows(9), client.infer("loaded", {"x": model.rows(9)})["y"])
    client.unload("loaded")


@pytest.mark.parametrize("victim", ["whole.onnx", "w1"])
def test_a_file_that_is_truncated_and_rewritten_during_loads_fails_only_them(client, tmp_path, victim):
    model, done = Perceptron(512, 2), threading.Event()
    (tmp_path / "whole.onnx").write_bytes(model.file)
    path = tmp_path / victim if victim == "whole.onnx" else model.save_with_external_data(tmp_path / "m.onnx")
    content = (tmp_path / victim).read_bytes()

    def rewrite():
        with (tmp_path / victim).open("r+b", buffering=0) as file:
            while not done.wait(0.002):
                file.truncate(random.randrange(len(content)))
                os.pwrite(file.fileno(), content, 0)

    writer = threading.Thread(target=rewrite)
    writer.start()
    try:
        for _ in range(40):
            try:
                client.load("changing", path)
            except inferd.Error as error:
                assert error.code != "internal", str(error)
                continue
            model.check(model.rows(2), client.infer("changing", {"x": model.rows(2)})["y"])
            client.unload("changing")
    finally:
        done.set()
        writer.join()
