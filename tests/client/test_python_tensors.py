"""Tensors in shared memory: views, lifetimes, and what a fork does to them."""

import itertools
import json
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import inferd

X = np.arange(128 * 256, dtype=np.float32).reshape(128, 256)


def filled(client, array=X):
    tensor = client.tensor(array.shape, array.dtype)
    tensor.numpy()[:] = array
    return tensor


def buffers(client):
    return client.stats()["buffers"]


def test_a_tensor_is_read_in_place_each_time(client):
    tensor = client.tensor(X.shape, "float32")
    assert (tensor.shape, tensor.dtype, tensor.nbytes) == (X.shape, X.dtype, X.nbytes)
    for factor in (1, 5):
        tensor.numpy()[:] = factor * X
        assert_array_equal(client.infer("double", {"x": tensor})["y"], 2 * factor * X)


def test_a_new_tensor_is_zero_though_its_buffer_is_not_new(client):
    filled(client).release()
    assert not client.tensor(X.shape).numpy().any()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2)])
def test_scalars_and_empty_tensors(client, shape):
    tensor = client.tensor(shape)
    kept = client.infer("same", {"x": tensor}, keep=True)["y"]
    assert_array_equal(kept.numpy(), np.zeros(shape, np.float32), strict=True)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_bytes_go_with_the_last_view(client, order):
    before = buffers(client)["live"]
    views = [filled(client)]
    views += [views[0].reshape((-1, 64)), views[0].reshape(1, -1)]
    for index in order:
        assert buffers(client)["live"] == before + 1
        assert_array_equal(client.infer("double", {"x": views[index]})["y"].ravel(), 2 * X.ravel())
        views[index].release()
    assert buffers(client)["live"] == before


def test_views_share_their_bytes(client):
    tensor = filled(client)
    flat = tensor.reshape(-1)
    flat.numpy()[257] = -1
    assert flat.shape == (X.size,) and tensor.numpy()[1, 1] == -1


def test_a_chain_of_reshapes_leaves_nothing_behind(client):
    tensor = filled(client)
    before = buffers(client)
    for step in range(20_000):
        tensor, previous = tensor.reshape((1 << step % 8, -1)), tensor
        previous.release()
    assert buffers(client) == before
    assert_array_equal(tensor.numpy().ravel(), X.ravel())


def test_a_wrong_element_count_gives_both_counts(client):
    with pytest.raises(inferd.Error, match=r"32768\b.*\b35\b|\b35\b.*32768") as caught:
        filled(client).reshape((5, 7))
    assert caught.value.code == "invalid_argument"


def test_chained_models_copy_and_allocate_nothing_once_warm(client):
    source = filled(client)

    def chain():
        with (
            client.infer("double", {"x": source}, keep=True)["y"] as middle,
            middle.reshape((-1, 64)) as view,
        ):
            with client.infer("double", {"x": view}, keep=True)["y"] as last:
                assert_array_equal(last.numpy(), 4 * X.reshape(-1, 64))

    chain()
    before = buffers(client)
    for _ in range(10):
        chain()
    assert buffers(client) == before


def test_an_output_goes_into_the_callers_tensor(client):
    target = client.tensor(X.shape)
    outputs = client.infer("pair", {"a": X, "b": 3 * X}, ["sum"], into={"difference": target})
    assert outputs["difference"] is target
    assert_array_equal(target.numpy(), -2 * X)
    assert_array_equal(outputs["sum"], 4 * X)
    with pytest.raises(inferd.Error, match=r'"y".*\[128, 256\]'):
        client.infer("double", {"x": X[:2]}, into={"y": target})
    with pytest.raises(inferd.Error, match="overlap"):
        client.infer("double", {"x": target}, into={"y": target})


def test_released_and_foreign_tensors_are_errors(daemon, client):
    released = filled(client)
    released.release()
    released.release()
    with daemon.client() as other:
        for tensor in (released, filled(other)):
            with pytest.raises(inferd.Error, match='input "x"') as caught:
                client.infer("double", {"x": tensor})
            assert caught.value.code == "not_found"
    for use in (released.numpy, lambda: released.reshape(-1)):
        with pytest.raises(inferd.Error, match="released"):
            use()


def test_an_array_outlives_its_tensor_and_its_client(daemon):
    with daemon.client() as client:
        with filled(client) as tensor:
            array = tensor.numpy()[1:]
        others = [filled(client, -X) for _ in range(4)]
    assert_array_equal(array, X[1:])
    assert_array_equal(others[0].numpy(), -X)


def test_dropped_tensors_are_released_and_hold_no_descriptors(client, count_descriptors):
    before, descriptors = buffers(client)["live"], count_descriptors()
    tensors = [client.tensor(4) for _ in range(300)]
    assert buffers(client)["live"] == before + 300
    assert count_descriptors() == descriptors
    del tensors
    client.infer("double", {"x": X[:1]})
    assert buffers(client)["live"] == before


def test_more_dropped_tensors_than_one_request_can_name_are_all_released(client, monkeypatch):
    monkeypatch.setattr(inferd._channel, "_MAX_RIDING_RELEASES", 10)
    before = buffers(client)["live"]
    tensors = [client.tensor(4) for _ in range(35)]
    del tensors
    assert buffers(client)["live"] == before


def test_closing_a_client_releases_all_that_it_held(service):
    with service.daemon.client() as client:
        held = filled(client), client.infer("double", {"x": X})
    service.daemon.wait_until(lambda: service.stats()["buffers"]["live_bytes"] < X.nbytes, "the release")
    assert_array_equal(held[1]["y"], 2 * X)


def test_large_inputs_travel_inline_when_shared_memory_is_refused(start_service, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"user_defaults": {"shared_bytes": "64K"}}))
    with start_service("--config", tmp_path / "config.json").daemon.client() as client:
        with pytest.raises(inferd.Error, match="shared"):
            client.tensor(X.shape)
        for _ in range(2):
            assert_array_equal(client.infer("double", {"x": np.tile(X, 8)})["y"], np.tile(2 * X, 8))


def test_a_returned_array_is_private_to_each_side_of_a_fork(client, fork):
    result, tensor = client.infer("double", {"x": X})["y"], filled(client)
    go, signal = os.pipe()

    def child():
        os.read(go, 1)
        assert_array_equal(result, 2 * X)
        assert_array_equal(client.infer("double", {"x": -X})["y"], -2 * X)
        with pytest.raises(inferd.Error, match="another connection"):
            client.infer("double", {"x": tensor})

    join = fork(child)
    result[:] = 1
    assert_array_equal(client.infer("double", {"x": result})["y"], np.full(X.shape, 2))
    result = None
    for _ in range(3):
        assert_array_equal(client.infer("double", {"x": 3 * X})["y"], 6 * X)
    os.write(signal, b"!")
    join()
    assert_array_equal(client.infer("double", {"x": tensor})["y"], 2 * X)
    os.close(go)
    os.close(signal)
