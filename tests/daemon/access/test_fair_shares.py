"""When memory is short, or a client stalls, the others are still served."""

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pytest

import inferd
from inferd import _wire as wire
from support import web
from support.errors import failure
from support.observe import config_flags, refused, wait_for_stat
from support.raw_client import RawClient, infer_frame
from support.silent_file import silent_file
from support.text_models import parse
from support.users import ALICE, BOB, MEMBERS, connect
from support.workloads import adder, expander, filler, tables

MIB = 2**20


@contextmanager
def other_process(action):
    """Runs `action` in a child, which then keeps all that it holds, and does nothing more."""
    ours, theirs = socket.socketpair()
    if (child := os.fork()) == 0:
        try:
            ours.close()
            held = action()  # noqa: F841
            theirs.send(b"!")
            theirs.recv(1)
        finally:
            os._exit(0)
    theirs.close()
    try:
        assert ours.recv(1) == b"!"
        yield
    finally:
        ours.close()
        os.waitpid(child, 0)


def take_all(take):
    """What `take` gives for ever smaller numbers of MiB, until even the least is refused."""
    taken = []
    for mebibytes in (16, 4, 1):
        with suppress(inferd.Error):
            while True:
                taken.append(take(mebibytes, len(taken)))
    return taken


@pytest.mark.skipif(os.geteuid() != 0, reason="changing the user id needs root")
def test_one_user_fills_most_of_the_memory_but_not_the_reserve(start_daemon):
    daemon = start_daemon("--memory-limit", "64M", "--socket-group", MEMBERS)
    daemon.directory.chmod(0o755)
    with daemon.client() as root, connect(daemon, ALICE) as alice, connect(daemon, BOB) as bob:
        root.load("expander", expander())
        take_all(lambda size, count: alice.load(f"own{count}", tables(size, 100 * count)))
        held = take_all(lambda size, _: alice.tensor(size * MIB, "uint8"))
        assert held
        assert 56 * MIB < root.stats()["memory"]["used_bytes"] <= 61 * MIB
        assert bob.infer("expander", {"x": np.array([MIB // 4])})["y"] == MIB // 4


@pytest.mark.parametrize("quota", ["connections", "handles"])
def test_a_process_leaves_its_users_other_processes_a_share(start_daemon, tmp_path, quota):
    daemon = start_daemon(*config_flags(tmp_path, user_defaults={quota: 32}))

    def take_quota():
        client = daemon.client()
        held = take_all(lambda *_: client.tensor(1) if quota == "handles" else greeted(daemon.client()))
        assert 26 <= len(held) <= 28
        return client, held

    with other_process(take_quota), daemon.client() as client:
        client.tensor(1)


def test_a_process_leaves_its_users_other_processes_a_share_of_the_models(start_daemon, tmp_path):
    daemon = start_daemon(*config_flags(tmp_path, user_defaults={"models": 8}))

    def open_session(amount):
        return inferd.InferenceSession(adder(amount), socket=daemon.socket)

    def take_quota():
        held = take_all(lambda _, count: open_session(count))
        assert len(held) == 7
        return held

    with other_process(take_quota):
        last = open_session(100)
        with refused("too_large", "8 models"):
            open_session(101)
        assert last.run(None, {"x": np.ones(1, np.float32)})[0] == 101


@pytest.mark.parametrize("last_frame", [wire.RELEASE, wire.READY], ids=["release", "ready"])
def test_an_unread_answer_to_a_release_is_no_stall(start_daemon, last_frame):
    daemon = start_daemon("--memory-limit", "64M")
    with daemon.client() as client, RawClient(daemon.socket) as idle:
        client.load("filler", filler())
        assert idle.infer("filler", {"x": np.array([4 * MIB])}).code == "ok"
        idle.send(last_frame)
        client.load("tables", tables(16))
        with suppress(inferd.Error):
            client.load("more", tables(30, 100))
        assert ("stalled" in daemon.log()) == (last_frame == wire.READY)
        if last_frame == wire.RELEASE:
            assert idle.receive().code == idle.call(wire.READY).code == "ok"


def test_a_client_that_reads_slowly_has_not_stalled(start_daemon):
    daemon, count = start_daemon("--memory-limit", "128M", http=True), 3 * MIB
    with daemon.client() as client, web.Wire(daemon) as slow, ThreadPoolExecutor() as pool:
        client.load("filler", filler())
        client.load("tables", tables(72))
        slow.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        request = web.binary_request({"x": np.array([count])}, parameters={"binary_data_output": True})
        slow.send(web.message("/v2/models/filler/infer", *request))
        assert slow.socket.recv(12) == b"HTTP/1.1 200"
        received = 0
        load = pool.submit(failure, client.load, "more", tables(36, 100))
        while not load.done():
            received += len(slow.socket.recv(2**14))
            time.sleep(0.04)
        assert load.result().code == "overloaded"
        assert len(slow.stream.read(4 * count - received)) == 4 * count - received
    assert "stalled" not in daemon.log()


def test_replies_past_the_shared_quota_travel_inline_without_a_copy(start_daemon, tmp_path):
    daemon = start_daemon(*config_flags(tmp_path, user_defaults={"shared_bytes": 4096}))
    model = parse("""g (float[1] n) => (float[?] a, float[1] b, float[?] c) <float zero = {0}, float one = {1}> {
        end = Squeeze(n)
        a = Range(zero, end, one)
        b = Neg(n)
        c = Neg(a)
    }""")
    count = MIB + 3
    with daemon.client() as client, RawClient(daemon.socket) as slow:
        client.load("m", model.SerializeToString())
        slow.submit("m", {"n": np.array([count], np.float32)})
        wait_for_stat(daemon, client, "requests", "completed", 1)
        memory = client.stats()["memory"]
        assert memory["messages_bytes"] < MIB
        assert memory["tensors_bytes"] > 8 * MIB
        results = client.infer("m", {"n": np.array([count - 1], np.float32)})
        np.testing.assert_array_equal(results["a"], np.arange(count - 1))
        np.testing.assert_array_equal(results["c"], -np.arange(count - 1))
        assert results["b"] == 1 - count
        np.testing.assert_array_equal(slow.receive().array(), np.arange(count))
        slow.submit("m", {"n": np.array([count], np.float32)})
        wait_for_stat(daemon, client, "requests", "completed", 3)
        slow.close()
        wait_for_stat(daemon, client, "memory", "tensors_bytes", 0)


def greeted(client):
    client.ready()
    return client


def test_a_client_that_reads_no_replies_gives_way_to_one_that_needs_its_memory(start_daemon):
    daemon = start_daemon("--memory-limit", "128M")

    def ask_and_stop():
        raw = RawClient(daemon.socket)
        for _ in range(13):
            raw.submit("filler", {"x": np.array([MIB])})
        return raw

    with daemon.client() as client:
        client.load("filler", filler())
        client.load("adder", adder())
        with other_process(ask_and_stop):
            wait_for_stat(daemon, client, "requests", "completed", 13)
            assert client.infer("adder", {"x": np.ones(MIB // 4, np.float32)})["y"][-1] == 2
            assert "stalled" not in daemon.log()
            assert client.tensor(32 * MIB, "uint8").shape == (32 * MIB,)
            assert "stalled" in daemon.log()


@pytest.mark.parametrize("protocol", ["http", "native"])
def test_stalled_uploads_give_way_even_to_their_own_address(start_daemon, protocol):
    daemon, x = start_daemon("--memory-limit", "64M", http=True), np.ones(MIB, np.float32)
    whole = web.message("/v2/models/adder/infer", *web.binary_request({"x": x}))
    with ExitStack() as stack:
        client = stack.enter_context(daemon.client())
        client.load("adder", adder())
        for _ in range(3):
            if protocol == "http":
                stack.enter_context(web.Wire(daemon)).send(whole[:-1])
            else:
                stack.enter_context(RawClient(daemon.socket)).write(infer_frame(1, "adder", {"x": x})[:-1])
        daemon.wait_until(lambda: client.stats()["memory"]["messages_bytes"] >= 12 * MIB, "the uploads")
        if protocol == "http":
            assert stack.enter_context(web.Wire(daemon)).send(whole).reply().status == 200
        else:
            assert stack.enter_context(RawClient(daemon.socket)).infer("adder", {"x": x}).code == "ok"
    assert "stalled" in daemon.log()


def test_what_cannot_fit_beside_its_own_inputs_is_too_large_and_what_can_later_is_overloaded(start_daemon):
    daemon = start_daemon("--memory-limit", "64M")
    with daemon.client() as client:
        client.load("expander", expander())
        client.load("adder", adder())
        client.load("tables", tables(16))
        with refused("too_large", "--memory-limit"):
            client.infer("adder", {"x": np.ones(5 * MIB, np.float32)})
    with daemon.client() as client:
        wait_for_stat(daemon, client, "memory", "shared_bytes", 0)
        work = {"x": np.array([4 * MIB])}
        with client.tensor(27 * MIB, "uint8"):
            assert failure(client.infer, "expander", work).code == "overloaded"
        assert client.infer("expander", work)["y"] == 4 * MIB


def test_a_body_that_can_never_fit_beside_the_models_is_too_large(start_daemon):
    daemon = start_daemon("--memory-limit", "32M", http=True)
    with daemon.client() as client, web.Wire(daemon) as upload:
        client.load("tables", tables(26))
        client.load("adder", adder())
        with suppress(ConnectionError):
            upload.send(web.message("/v2/models/adder/infer", bytes(6 * MIB)))
        assert upload.reply().fails(413, "--memory-limit")


def test_a_passed_file_that_never_answers_holds_up_only_its_own_load(start_daemon, tmp_path):
    daemon = start_daemon("--threads", 2)
    with ExitStack() as stack:
        try:
            file = stack.enter_context(silent_file(tmp_path, daemon.pid))
        except OSError as error:
            pytest.skip(f"no FUSE: {error}")
        raw = stack.enter_context(RawClient(daemon.socket))
        for _ in range(3):
            raw.send(wire.LOAD, descriptors=[file])
        # The daemon has no use for this one, and closing it waits for the file system too.
        assert raw.call(wire.READY, descriptors=[file]).id == 5
        session = inferd.InferenceSession(adder(), socket=daemon.socket)
        assert session.run(None, {"x": np.ones(1, np.float32)})[0] == 2
