"""inferd.Client with plain arrays."""

import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import inferd
from support import small_models
from support.errors import failure
from support.graphs import loaded
from support.small_models import FOREVER

SMALL, LARGE = (2, 3), (300, 500)
DTYPES = [*np.typecodes["Integer"][:4], *np.typecodes["UnsignedInteger"][:4], *"?efd", ml_dtypes.bfloat16]


def ramp(shape, start=0):
    return np.arange(start, start + np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("shape", [SMALL, (0, 4), (1, 8192), (1, 8193), LARGE, (4100, 4100)])
def test_inputs_of_any_size_arrive(client, shape):
    x = ramp(shape)
    assert_array_equal(client.infer("double", {"x": x})["y"], 2 * x, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_type_makes_the_round_trip(client, dtype):
    with loaded(client, small_models.identity(dtype)) as name:
        for shape in [(), (5,), (3, 200, 100)]:
            x = (ramp(shape or (1,)) % 7).astype(dtype).reshape(shape)
            assert_array_equal(client.infer(name, {"x": x})["y"], x, strict=True)


@pytest.mark.parametrize("shape", [(6, 4), (600, 400)])
@pytest.mark.parametrize(
    "arrange",
    [np.transpose, np.asfortranarray, lambda x: x[::-2, ::2], lambda x: x.astype(">f4"), np.ma.masked_array],
)
def test_any_memory_layout_is_accepted(client, shape, arrange):
    x = arrange(ramp(shape))
    assert_array_equal(client.infer("double", {"x": x})["y"], 2 * np.asarray(x))


def test_outputs_can_be_selected_and_come_with_times(client):
    inputs = {"b": ramp(SMALL), "a": ramp(SMALL, 5)}
    assert list(client.infer("pair", inputs)) == ["sum", "difference"]
    outputs = client.infer("pair", inputs, outputs=["difference"], priority=1, timeout=60)
    assert list(outputs) == ["difference"]
    assert_array_equal(outputs["difference"], np.full(SMALL, 5))
    assert outputs.compute_time > 0 and outputs.queue_time >= 0


@pytest.mark.parametrize("shape", [SMALL, (100, 100)])
def test_a_later_call_never_changes_a_returned_array(daemon, shape):
    with daemon.client() as client:
        # Slices, so that only a view keeps each result alive. More than the client lends without a copy.
        results = [client.infer("double", {"x": ramp(shape, i)})["y"][1:] for i in range(300)]
    for i, result in enumerate(results):
        assert_array_equal(result, 2 * ramp(shape, i)[1:])
        assert result.flags.writeable


def test_an_output_that_comes_back_as_an_input_is_read_where_it_lies(daemon):
    with daemon.client() as client:
        source = client.tensor(LARGE)
        source.numpy()[:] = ramp(LARGE)
        result = client.infer("double", {"x": source})["y"]
        result[0, 0] = 7
        before = client.stats()["buffers"]
        for view in (result, result[:100], result.reshape(-1, 10)):
            assert_array_equal(client.infer("double", {"x": view})["y"], 2 * view)
        after = client.stats()["buffers"]
        assert (after["live"], after["copied_bytes"]) == (before["live"], before["copied_bytes"])
        for view in (result.T, result[::2], result[1:]):
            assert_array_equal(client.infer("double", {"x": view})["y"], 2 * view)


def test_warm_calls_allocate_no_buffers(client):
    def allocations_after(calls):
        for _ in range(calls):
            client.infer("double", {"x": ramp(LARGE)})
        return client.stats()["buffers"]["allocations"]

    assert allocations_after(3) == allocations_after(20)


@pytest.mark.parametrize(
    ("model", "inputs", "options", "code", "words"),
    [
        ("duble", {"x": ramp(SMALL)}, {}, "not_found", ["duble", "double"]),
        ("double", {"z": ramp(SMALL)}, {}, "invalid_argument", ["double", '"z"', '"x"']),
        ("double", {}, {}, "invalid_argument", ["double", '"x"']),
        ("double", {"x": np.ones(SMALL)}, {}, "invalid_argument", ["double", '"x"', "float32", "float64"]),
        ("double", {"x": ramp((6,))}, {}, "invalid_argument", ["double", '"x"', "[6]", "rows"]),
        ("double", {"x": np.array(["text"])}, {}, "invalid_argument", ["double", '"x"', "got strings"]),
        ("double", {"x": [[1], [2, 3]]}, {}, "invalid_argument", ["double", '"x"', "not an array"]),
        ("double", {"x": np.ones((1,) * 11, "f")}, {}, "too_large", ["double", '"x"', "11", "10"]),
        ("double", {0: ramp(SMALL)}, {}, "invalid_argument", ["a name is a string"]),
        ("double", [ramp(SMALL)], {}, "invalid_argument", ["mapping", "list"]),
        ("double", {"x": ramp(SMALL)}, {"outputs": ["w"]}, "invalid_argument", ['"w"', '"y"']),
        ("double", {"x": ramp(SMALL)}, {"priority": 10}, "invalid_argument", ["1 to 9", "10"]),
        ("double", {"x": ramp(SMALL)}, {"timeout": -1}, "invalid_argument", ["timeout", "-1"]),
        ("double", {"x": ramp(SMALL)}, {"timeout": "1"}, "invalid_argument", ["timeout", "'1'"]),
        ("counter", FOREVER, {"timeout": 0.02}, "deadline_exceeded", ["counter"]),
    ],
)
def test_a_mistake_is_named_and_the_connection_lives_on(client, model, inputs, options, code, words):
    witness = client.tensor(SMALL)
    error = failure(client.infer, model, inputs, **options)
    assert error.code == code
    assert [word for word in words if word not in str(error)] == [], error
    assert_array_equal(client.infer("double", {"x": witness})["y"], np.zeros(SMALL))


def test_an_error_survives_pickling(client):
    error = failure(client.info, "absent")
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), copy.code, str(copy)) == (inferd.Error, "not_found", str(error))


def test_load_info_and_unload(client, tmp_path):
    info = client.load("triple", small_models.save(small_models.scale(3), tmp_path / "mödel one.ONNX"))
    assert info["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["rows", "columns"]}]
    assert client.info("triple")["outputs"] == info["outputs"]
    assert "triple" in [model["name"] for model in client.models()]
    assert client.ready() and client.ready("triple")
    assert_array_equal(client.infer("triple", {"x": ramp(SMALL)})["y"], 3 * ramp(SMALL))
    client.unload("triple")
    assert not client.ready("triple")
    assert failure(client.unload, "triple").code == "not_found"


def test_external_data_is_found_through_the_hugging_face_caches_links(client, tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    small_models.save(small_models.scale([1, 2, 3]), snapshot / "model.onnx", "model.data")
    for number, name in enumerate(["model.onnx", "model.data"]):
        (snapshot / name).rename(blobs / str(number))
        (snapshot / name).symlink_to(f"../../blobs/{number}")
    client.load("linked", snapshot / "model.onnx")
    assert_array_equal(client.infer("linked", {"x": ramp(SMALL)})["y"], ramp(SMALL) * [1, 2, 3])


def test_a_failed_load_names_its_cause_and_keeps_no_descriptor(client, tmp_path, count_descriptors):
    (tmp_path / "inner").mkdir()
    path = small_models.save(small_models.scale([1, 2, 3]), tmp_path / "inner/model.onnx", "model.data")
    (tmp_path / "inner/model.data").rename(tmp_path / "elsewhere")
    os.mkfifo(tmp_path / "pipe")
    descriptors = count_descriptors()

    def refusal(source):
        error = failure(client.load, "broken", source)
        assert 'model "broken"' in str(error)
        return f"{error.code} {error}"

    assert "not_found" in refusal(tmp_path / "absent.onnx")
    assert "folder" in refusal(tmp_path)
    assert "regular file" in refusal(tmp_path / "pipe")
    assert "invalid_argument" in refusal(b"\xff" * 100)
    assert "model.data" in refusal(path)
    assert "give its path" in refusal(path.read_bytes())
    (tmp_path / "inner/model.data").symlink_to(tmp_path / "elsewhere")
    assert "outside" in refusal(path)
    assert count_descriptors() == descriptors
    assert client.ready()


def test_threads_share_a_client(client):
    def work(seed):
        rng = np.random.default_rng(seed)
        for _ in range(150):
            x = rng.random((rng.integers(1, 40), 500), np.float32)
            assert_array_equal(client.infer("double", {"x": x})["y"], 2 * x)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_a_slow_call_holds_up_no_other_thread_and_close_ends_it(service):
    with ThreadPoolExecutor(1) as pool, service.daemon.client() as client:
        slow = pool.submit(failure, client.infer, "counter", FOREVER)
        service.wait_for_requests(1)
        assert client.infer("counter", {"trips": np.array(3)})["count"] == 3
        client.close()
        assert "closed" in str(slow.result())
    service.wait_for_requests(0)


def test_an_interrupted_call_is_cancelled(service):
    def interrupt():
        service.wait_for_requests(1)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor(1) as pool, service.daemon.client() as client:
        witness = client.tensor(SMALL)
        with pytest.raises(KeyboardInterrupt):
            pool.submit(interrupt)
            client.infer("counter", FOREVER)
        signal.signal(signal.SIGINT, previous)
        service.wait_for_requests(0)
        assert client.infer("double", {"x": witness})["y"].shape == SMALL


def test_a_client_fails_fast_and_then_reconnects(service, folder):
    with ThreadPoolExecutor(3) as pool, service.daemon.client() as client:
        client.load("mine", folder / "double.onnx")
        tensor, result = client.tensor(SMALL), client.infer("double", {"x": ramp(LARGE)})["y"]
        calls = [pool.submit(failure, client.infer, "counter", FOREVER) for _ in range(3)]
        service.wait_for_requests(3)
        service.daemon.kill()
        assert [call.result().code for call in calls] == ["unavailable"] * 3
        assert "Start it with" in str(failure(client.stats))

        service.start()
        assert_array_equal(client.infer("double", {"x": ramp(LARGE)})["y"], result)
        assert failure(client.infer, "double", {"x": tensor}).code == "not_found"
        assert failure(client.infer, "mine", {"x": ramp(SMALL)}).code == "not_found"
        tensor.release()


@pytest.mark.parametrize("shape", [SMALL, LARGE])
def test_a_restart_between_calls_goes_unnoticed(service, shape):
    with service.daemon.client() as client:
        client.infer("double", {"x": ramp(SMALL)})
        service.restart()
        assert_array_equal(client.infer("double", {"x": ramp(shape)})["y"], 2 * ramp(shape))


def test_a_timeout_holds_when_the_daemon_is_stopped(service):
    with service.daemon.client() as client:
        service.daemon.process.send_signal(signal.SIGSTOP)
        try:
            assert failure(client.infer, "double", {"x": ramp(SMALL)}, timeout=0).code == "deadline_exceeded"
        finally:
            service.daemon.process.send_signal(signal.SIGCONT)
        assert_array_equal(client.infer("double", {"x": ramp(SMALL, 1)})["y"], 2 * ramp(SMALL, 1))


def test_the_socket_comes_from_the_environment(start_daemon, monkeypatch):
    running = start_daemon()
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(running.directory))
    monkeypatch.delenv("INFERD_SOCKET", raising=False)
    with inferd.Client() as client:
        assert client.models() == []
    monkeypatch.setenv("INFERD_SOCKET", str(running.directory / "absent"))
    error = failure(inferd.Client)
    assert error.code == "unavailable" and str(running.directory / "absent") in str(error)
