"""inferd.InferenceSession, beside the class that it stands in for."""

import json
import os
import queue
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

import inferd
from support import small_models
from support.errors import failure
from support.small_models import FOREVER

X = np.arange(6, dtype=np.float32).reshape(2, 3)
LARGE = np.arange(60_000, dtype=np.float32).reshape(-1, 3)


@pytest.fixture
def open_session(daemon, folder):
    return lambda name, *arguments, **options: inferd.InferenceSession(
        folder / f"{name}.onnx", *arguments, socket=daemon.socket, **options
    )


def session_models(daemon):
    with daemon.client() as client:
        return [model for model in client.models() if model["scope"] == "session"]


def test_it_describes_a_model_as_onnxruntime_does(daemon):
    ports = [("ids", np.int64, ["batch", None, 3]), ("half", np.float16, []), ("wide", np.float64, [2])]
    model = small_models.model_of(
        [onnx.helper.make_node("Identity", [name], [f"{name}_out"]) for name, *_ in ports],
        [small_models.port(*port) for port in ports],
        [small_models.port(f"{name}_out", *rest) for name, *rest in ports],
    )
    model.domain, model.doc_string, model.model_version = "org.example", "Passes things on.", 7
    onnx.helper.set_model_props(model, {"licence": "none", "größe": "9"})

    def description(session):
        meta = session.get_modelmeta()
        keys = "producer_name graph_name domain description graph_description version custom_metadata_map"
        ports = [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()]
        return ports, [getattr(meta, key) for key in keys.split()], session.get_providers()

    content = model.SerializeToString()
    theirs = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    assert description(inferd.InferenceSession(content, socket=daemon.socket)) == description(theirs)


@pytest.mark.parametrize("names", [None, [], ["difference"], ["difference", "sum", "difference"]])
@pytest.mark.parametrize("a", [X, X.tolist(), onnxruntime.OrtValue.ortvalue_from_numpy(X)])
def test_it_answers_as_onnxruntime_does(open_session, folder, names, a):
    expected = onnxruntime.InferenceSession(folder / "pair.onnx").run(names, {"a": a, "b": 3 * X})
    assert_array_equal(open_session("pair").run(names, {"a": a, "b": 3 * X}), expected, strict=True)


def test_io_binding_fills_the_callers_memory(open_session):
    session, target = open_session("pair"), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_cpu_input("a", X)
    binding.bind_input("b", "cpu", 0, np.float32, X.shape, X.ctypes.data)
    binding.bind_output("sum", "cpu", 0, np.float32, X.shape, target.ctypes.data)
    binding.bind_output("difference")
    session.run_with_iobinding(binding)
    assert_array_equal(target, 2 * X)
    assert_array_equal(binding.copy_outputs_to_cpu(), [2 * X, 0 * X])
    binding.bind_ortvalue_output("sum", inferd.OrtValue.ortvalue_from_shape_and_type([1], np.float32))
    assert "[2, 3]" in str(failure(session.run_with_iobinding, binding))


def test_run_async_calls_back(open_session):
    session, calls = open_session("double"), queue.Queue()
    session.run_async(None, {"x": X}, lambda *arguments: calls.put(arguments), "mine")
    outputs, *rest = calls.get()
    assert_array_equal(outputs, [2 * X])
    assert rest == ["mine", ""]
    session.run_async(None, {}, lambda *arguments: calls.put(arguments), None)
    assert '"x"' in calls.get()[2]


@pytest.mark.parametrize("runtime", [inferd, onnxruntime])
def test_options_can_turn_optimisation_off(daemon, open_session, runtime):
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = open_session("same", options, ["CPUExecutionProvider"])
    assert "none" in [model["optimize"] for model in session_models(daemon)]
    session.close()


def test_equal_content_is_one_model_that_goes_with_its_last_session(service, tmp_path, count_descriptors):
    path = small_models.save(small_models.scale(7), tmp_path / "model.onnx")
    descriptors = count_descriptors()
    sessions = [inferd.InferenceSession(each, socket=service.socket) for each in (path, path.read_bytes())]
    assert len(session_models(service.daemon)) == 1
    del sessions[0]
    assert_array_equal(sessions[0].run(None, {"x": X}), [7 * X])
    failure(sessions[0].run, None, {})
    del sessions[0]
    assert count_descriptors() == descriptors
    service.daemon.wait_until(lambda: not session_models(service.daemon), "the unload")


@pytest.mark.parametrize("external", [None, "model.data"])
def test_a_changed_file_is_a_new_model(daemon, tmp_path, external):
    sessions = []
    for factor in (3, 4):
        path = small_models.save(small_models.scale([factor] * 3), tmp_path / "model.onnx", external)
        sessions.append(inferd.InferenceSession(path, socket=daemon.socket))
    assert_array_equal([session.run(None, {"x": X})[0] for session in sessions], [3 * X, 4 * X])


def test_a_failed_constructor_keeps_no_descriptor(daemon, folder, tmp_path, count_descriptors):
    (tmp_path / "page.onnx").write_text("<!DOCTYPE html><html></html>")
    descriptors = count_descriptors()
    errors = [
        failure(inferd.InferenceSession, folder / "same.onnx", socket=tmp_path / "absent", wait=1000),
        failure(inferd.InferenceSession, tmp_path / "page.onnx", socket=daemon.socket),
        failure(inferd.InferenceSession, tmp_path / "absent.onnx", socket=daemon.socket),
    ]
    assert [error.code for error in errors] == ["unavailable", "invalid_argument", "not_found"]
    assert "page.onnx" in str(errors[1]) and "HTML" in str(errors[1])
    assert count_descriptors() == descriptors


@pytest.mark.filterwarnings("ignore:.*no bf16")
@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_an_error_names_the_file(open_session, precision):
    message = str(failure(open_session("pair", precision=precision).run, None, {"a": X}))
    assert 'pair.onnx": ' in message
    assert "session:" not in message


def exercise(session, seed, calls=40):
    rng = np.random.default_rng(seed)
    for _ in range(calls):
        x = rng.random((rng.choice([2, 5000]), 3), np.float32)
        assert_array_equal(session.run(None, {"x": x}), [2 * x])


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_it_can_be_forked_while_threads_use_it(open_session, fork):
    session = open_session("double")
    exercise(session, 0, calls=1)  # Or a fork could copy the lock of an import that NumPy defers.
    with ThreadPoolExecutor(4) as pool:
        threads = [pool.submit(exercise, session, seed, 200) for seed in range(4)]
        children = [fork(lambda seed=seed: exercise(session, seed)) for seed in range(4)]
        for finish in children + [thread.result for thread in threads]:
            finish()


def test_a_child_keeps_working_after_its_parent_let_go(service, tmp_path, fork):
    path = small_models.save(small_models.scale([2] * 3), tmp_path / "model.onnx", "model.data")
    session = inferd.InferenceSession(path, socket=service.socket)
    go, signal = os.pipe()
    join = fork(lambda: (os.read(go, 1), exercise(session, 0)))
    session.close()
    for file in tmp_path.iterdir():
        file.unlink()
    service.daemon.wait_until(lambda: not session_models(service.daemon), "the unload")
    os.write(signal, b"!")
    join()
    os.close(go)
    os.close(signal)


@pytest.mark.parametrize("stop", ["kill", "stop"])
def test_threads_ride_out_restarts(service, folder, stop):
    session = inferd.InferenceSession(folder / "double.onnx", socket=service.socket, wait=120)
    done = threading.Event()
    rounds = [0] * 4

    def work(index):
        while not done.is_set():
            exercise(session, index, calls=1)
            rounds[index] += 1

    with ThreadPoolExecutor(4) as pool:
        threads = [pool.submit(work, index) for index in range(4)]
        try:
            for _ in range(3):
                getattr(service.daemon, stop)()
                service.start()
                goal = np.add(rounds, 3)
                service.daemon.wait_until(
                    lambda goal=goal: (rounds >= goal).all() or any(each.done() for each in threads),
                    "progress",
                )
        finally:
            done.set()
        for thread in threads:
            thread.result()


def test_a_call_that_is_cut_off_twice_is_not_sent_again(service, folder):
    session = inferd.InferenceSession(folder / "counter.onnx", socket=service.socket, wait=120)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(failure, session.run, None, FOREVER)
        for _ in range(2):
            service.wait_for_requests(1)
            service.restart()
        assert call.result().code == "unavailable" and "twice" in str(call.result())
    assert session.run(None, {"trips": np.array(2)}) == [2]


def test_it_gives_up_after_its_wait_and_recovers_later(service, folder):
    session = inferd.InferenceSession(folder / "double.onnx", socket=service.socket, wait=0.1)
    service.daemon.kill()
    error = failure(session.run, None, {"x": X})
    assert error.code == "unavailable" and "waited 0.1 s" in str(error)
    service.start()
    assert_array_equal(session.run(None, {"x": LARGE}), [2 * LARGE])


@pytest.mark.parametrize("external", [None, "model.data"])
def test_after_a_restart_it_has_its_first_content_or_fails(service, tmp_path, external):
    def write(factor):
        return small_models.save(small_models.scale([factor] * 3), tmp_path / "model.onnx", external)

    replaced = inferd.InferenceSession(write(3), socket=service.socket)
    for file in tmp_path.iterdir():
        file.unlink()
    overwritten = inferd.InferenceSession(write(4), socket=service.socket)
    write(5)
    service.restart()
    assert_array_equal(replaced.run(None, {"x": X}), [3 * X])
    assert "changed" in str(failure(overwritten.run, None, {"x": X}))


def test_it_waits_out_overload(start_service, folder, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"max_queue_requests": 1}))
    service = start_service("--config", tmp_path / "config.json")
    hog, hasty, patient = (
        inferd.InferenceSession(folder / "counter.onnx", socket=service.socket, wait=wait)
        for wait in (0, 0.05, 120)
    )
    options = inferd.RunOptions()
    with ThreadPoolExecutor(2) as pool:
        try:
            hogging = pool.submit(failure, hog.run, None, FOREVER, options)
            service.wait_for_requests(1)
            waiting = pool.submit(patient.run, None, {"trips": np.array(4)})
            assert failure(hasty.run, None, {"trips": np.array(4)}).code == "overloaded"
        finally:
            options.terminate = True
        assert hogging.result().code == "cancelled"
        assert waiting.result() == [4]


def test_opening_gives_up_on_a_daemon_that_never_answers(service, folder):
    service.daemon.process.send_signal(signal.SIGSTOP)
    try:
        error = failure(inferd.InferenceSession, folder / "same.onnx", socket=service.socket, wait=0.1)
    finally:
        service.daemon.process.send_signal(signal.SIGCONT)
    assert error.code == "unavailable"


def test_threads_do_not_sit_out_each_others_waits(service, folder, count_descriptors):
    session = inferd.InferenceSession(folder / "double.onnx", socket=service.socket, wait=60)
    service.restart()
    service.daemon.process.send_signal(signal.SIGSTOP)
    descriptors = count_descriptors()
    with ThreadPoolExecutor(8) as pool:
        try:
            calls = [pool.submit(session.run, None, {"x": X}) for _ in range(8)]
            service.daemon.wait_until(
                lambda: count_descriptors() >= descriptors + 7,
                "a connection for each thread",
                20,
            )
        finally:
            service.daemon.process.send_signal(signal.SIGCONT)
        for call in calls:
            assert_array_equal(call.result(), [2 * X])
    assert count_descriptors() == descriptors
