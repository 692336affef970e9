"""Handles, and the memory that the daemon shares with a client."""

import itertools
import mmap
import os
import threading

import numpy as np
import pytest

import inferd
from inferd import _wire as wire
from support.graphs import loaded
from support.observe import config_flags, refused, wait_for_stat
from support.raw_client import RawClient
from support.workloads import FOREVER, Perceptron, adder, counter, gatherer, sum_and_product


def create(raw, *shape, dtype=1):
    return raw.call(
        wire.TENSOR_CREATE, wire.tensor_field(wire.TAG_TENSORS, "", wire.PLACE_NONE, dtype, shape)
    )


def by_handle(handle, name="x", tag=wire.TAG_TENSORS, **part):
    return wire.tensor_field(tag, name, wire.PLACE_HANDLE, handle=handle, **part)


@pytest.fixture(scope="module")
def daemon(start_module_daemon):
    """One of its own, since these tests count the daemon's buffers."""
    return start_module_daemon()


@pytest.fixture(autouse=True)
def no_buffer_outlives_its_client(daemon):
    yield
    with daemon.client() as client:
        wait_for_stat(daemon, client, "buffers", "live", 0)


def test_a_chain_of_reshapes_keeps_one_buffer_alive(client):
    tensor = client.tensor((6, 4))
    tensor.numpy()[5, 3] = 7
    live = client.stats()["buffers"]["live"]
    for shape in itertools.islice(itertools.cycle([(-1,), (2, -1), (4, 3, 2)]), 20_000):
        tensor = tensor.reshape(shape)
    assert client.stats()["buffers"]["live"] == live
    assert tensor.numpy().flat[-1] == 7
    with refused("invalid_argument", "24", "25"):
        tensor.reshape((5, 5))
    tensor.release()
    assert client.stats()["buffers"]["live"] == live - 1


def test_chained_models_copy_and_allocate_nothing_once_warm(client):
    first, second = Perceptron(64, 2), Perceptron(32, 2)
    x = client.tensor((200, 64))
    x.numpy()[:] = first.rows(200)

    def chain():
        middle = client.infer(a, {"x": x}, keep=True)["y"].reshape((-1, 32))
        second.check(middle.numpy(), client.infer(b, {"x": middle}, keep=True)["y"].numpy())

    with loaded(client, first.file) as a, loaded(client, second.file) as b:
        for _ in range(3):
            chain()
        before = client.stats()["buffers"]
        for _ in range(20):
            chain()
        after = client.stats()["buffers"]
    assert (after["copied_bytes"], after["allocations"]) == (before["copied_bytes"], before["allocations"])


@pytest.mark.parametrize(("count", "copies"), [(100, 2), (100_000, 1)])
def test_copies_of_plain_arrays_are_counted(client, count, copies):
    with loaded(client, adder()) as name:
        before = client.stats()["buffers"]["copied_bytes"]
        client.infer(name, {"x": np.zeros(count, np.float32)})
        assert client.stats()["buffers"]["copied_bytes"] - before == copies * 4 * count


def test_an_output_goes_to_the_callers_tensor_if_it_fits(client):
    x, y = client.tensor(4), client.tensor(4)
    x.numpy()[:] = 3
    with loaded(client, sum_and_product()) as name:
        inputs = {"x": x, "b": x}
        client.infer(name, inputs, into={"z": y})
        assert list(y.numpy()) == [9] * 4
        with refused("invalid_argument", "float32 [4]", "float32 [5]"):
            client.infer(name, inputs, into={"z": client.tensor(5)})
        with refused("invalid_argument", "overlaps"):
            client.infer(name, inputs, into={"z": x.reshape(-1)})
        with refused("invalid_argument", "overlaps"):
            client.infer(name, inputs, into={"y": y, "z": y})


def test_released_forged_and_foreign_handles_are_errors(daemon, client):
    with loaded(client, adder()) as name, RawClient(daemon.socket) as raw, RawClient(daemon.socket) as other:
        released, kept, foreign = create(raw, 4).handle, create(raw, 4).handle, create(other, 4).handle
        release = wire.numbers_field(wire.TAG_RELEASE, [released])
        assert [raw.call(wire.RELEASE, release).code for _ in range(2)] == ["ok", "not_found"]
        for handle in (released, foreign, 0, 2**64 - 1):
            assert raw.infer(name, {}, by_handle(handle)).code == "not_found"
        for offset, count in ((0, 5), (16, 1), (2, 1), (2**64 - 4, 2)):
            part = by_handle(kept, dtype=1, shape=[count], offset=offset)
            assert raw.infer(name, {}, part).code == "invalid_argument"
        assert list(raw.infer(name, {}, by_handle(kept)).array()) == [1] * 4


def test_a_tensor_may_be_released_while_a_request_uses_it(daemon, client):
    with loaded(client, counter()) as name, RawClient(daemon.socket) as raw:
        rounds = create(raw, dtype=7)
        os.pwrite(rounds.descriptors[0], FOREVER["x"].tobytes(), 0)
        endless = raw.submit(name, {}, by_handle(rounds.handle))
        assert raw.call(wire.RELEASE, wire.numbers_field(wire.TAG_RELEASE, [rounds.handle])).code == "ok"
        assert create(raw, dtype=7).descriptors, "the buffer in use was handed out again"
        raw.send(wire.CANCEL, to=endless)
        assert raw.receive().code == "cancelled"


def test_a_buffer_is_wiped_for_reuse_and_never_goes_to_another_client(daemon):
    with RawClient(daemon.socket) as first, RawClient(daemon.socket) as second:
        written = create(first, 1024)
        with mmap.mmap(written.descriptors[0], 4096) as mapping:
            mapping[:] = b"\xff" * 4096
            first.call(wire.RELEASE, wire.numbers_field(wire.TAG_RELEASE, [written.handle]))
            fresh = create(second, 1024).descriptors[0]
            assert not os.path.sameopenfile(fresh, written.descriptors[0])
            assert not any(os.pread(fresh, 8192, 0))
            assert create(first, 1024).descriptors == []
            assert not any(mapping[:])


def test_a_client_cannot_resize_a_buffer(daemon):
    with RawClient(daemon.socket) as raw:
        descriptor = create(raw, 100_000).descriptors[0]
        for size in (0, 2**30):
            with pytest.raises(PermissionError):
                os.ftruncate(descriptor, size)


def test_indices_that_change_during_a_request_spoil_only_its_result(client):
    indices = client.tensor(50_000, "int64")
    values, done = indices.numpy(), threading.Event()

    def scribble():
        while not done.is_set():
            values[-64::8] = 2**40
            values[:] = 1

    scribbler = threading.Thread(target=scribble)
    scribbler.start()
    try:
        with loaded(client, gatherer(np.ones((4, 8), np.float32))) as name:
            for _ in range(100):
                try:
                    assert client.infer(name, {"x": indices})["y"].shape == (50_000, 8)
                except inferd.Error as error:
                    assert error.code == "invalid_argument"
    finally:
        done.set()
        scribbler.join()


def test_past_its_limits_a_client_is_refused_tensors_and_still_gets_answers(start_daemon, tmp_path):
    daemon = start_daemon(*config_flags(tmp_path, user_defaults={"handles": 2, "shared_bytes": "1M"}))
    with daemon.client() as client, loaded(client, adder()) as name:
        with refused("too_large", "shared_bytes"):
            client.tensor(2**20)
        x = np.zeros(2**20, np.float32)
        assert client.infer(name, {"x": x})["y"].sum() == 2**20
        held = [client.tensor(1), client.tensor(1)]
        with refused("too_large", "2 handles"):
            client.tensor(1)
        held.pop().release()
        client.tensor(1)
