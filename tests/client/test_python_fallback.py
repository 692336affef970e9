"""Under the patch, a session that inferd cannot serve runs in ONNX Runtime. The patch cannot be undone, so each
test applies it in a forked child."""

import contextlib
import os
import signal
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx.helper import make_node
from onnxruntime.capi import onnxruntime_pybind11_state as state

import inferd
from inferd import _fallback
from support import small_models
from support.errors import failure
from support.small_models import model_of, port

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")

X = np.arange(6, dtype=np.float32).reshape(2, 3)
TEN = onnxruntime.OrtValue.ortvalue_from_numpy(np.array([10], np.float32))
DOUBLE = small_models.scale([2]).SerializeToString()


@pytest.fixture
def child(daemon, fork, monkeypatch):
    monkeypatch.setenv("INFERD_SOCKET", daemon.socket)
    return lambda work: fork(work)()


@contextlib.contextmanager
def warned(*reasons):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    assert len(caught) == len(reasons), [str(each.message) for each in caught]
    for warning, reason in zip(caught, reasons):
        assert reason in str(warning.message) and warning.filename == __file__


def with_default(factor=2):
    model = small_models.scale([factor])
    model.graph.input.append(port("factor", shape=[1]))
    return model


@pytest.mark.parametrize("made", ["before", "after", "in capi", "by inferd"])
def test_added_weights_are_used(child, made):
    @child
    def _():
        options = onnxruntime.SessionOptions()
        inferd.patch_onnxruntime()
        module = {"after": onnxruntime, "in capi": state, "by inferd": inferd}.get(made)
        options = module.SessionOptions() if module else options
        options.graph_optimization_level = (module or state).GraphOptimizationLevel.ORT_ENABLE_BASIC
        with warned():
            assert_array_equal(onnxruntime.InferenceSession(DOUBLE, options).run(None, {"x": X}), [2 * X])
        options.add_initializer("factor", TEN)
        with warned("add_initializer"):
            assert_array_equal(onnxruntime.InferenceSession(DOUBLE, options).run(None, {"x": X}), [10 * X])
        assert "add_initializer" in str(failure(inferd.InferenceSession, DOUBLE, options))
        inferd.patch_onnxruntime(strict=True)
        assert "add_initializer" in str(failure(onnxruntime.InferenceSession, DOUBLE, options))


def test_a_subclass_without_a_daemon_has_the_whole_interface(child, monkeypatch, tmp_path):
    monkeypatch.setenv("INFERD_SOCKET", str(tmp_path / "absent"))

    @child
    def _():
        inferd.patch_onnxruntime()

        class Doubler(onnxruntime.InferenceSession):
            def __init__(self):
                super().__init__(DOUBLE, providers=["CPUExecutionProvider"])

            def __call__(self, x):
                return super().run(None, {"x": x})[0]

        with warned("not running"):
            session = Doubler()
            assert_array_equal(session(X), 2 * X)
        assert session.get_inputs()[0].shape == ["rows", "columns"]
        assert len(session.get_input_memory_infos()) == 1
        for binding in (session.io_binding(), onnxruntime.IOBinding(session)):
            assert isinstance(binding, onnxruntime.IOBinding)
            binding.bind_cpu_input("x", X)
            binding.bind_output("y")
            session.run_with_iobinding(binding)
            assert_array_equal(binding.copy_outputs_to_cpu(), [2 * X])
        assert failure(inferd.InferenceSession, DOUBLE).code == "unavailable"


def test_a_model_that_inferd_refuses_runs_and_files_are_written(child, tmp_path):
    @child
    def _():
        inferd.patch_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = str(tmp_path / "model.ort")
        with warned("optimized_model_filepath", "model.ort"):
            onnxruntime.InferenceSession(DOUBLE, options)
            session = onnxruntime.InferenceSession(tmp_path / "model.ort")
        assert_array_equal(session.run(None, {"x": X}), [2 * X])


def test_a_model_that_both_refuse_raises_for_either_handler(child):
    @child
    def _():
        inferd.patch_onnxruntime()
        with warned():
            assert isinstance(failure(onnxruntime.InferenceSession, DOUBLE[:50]), state.InvalidProtobuf)
            assert "priority" in str(failure(onnxruntime.InferenceSession, DOUBLE, priority=0))


def test_only_a_provider_that_is_present_and_preferred_moves_a_session(child):
    @child
    def _():
        inferd.patch_onnxruntime()
        cpu, gpu = "CPUExecutionProvider", "CUDAExecutionProvider"
        with warned():
            onnxruntime.InferenceSession(DOUBLE, providers=[gpu, *onnxruntime.get_available_providers()])
        onnxruntime.capi._pybind_state.get_available_providers = lambda: [gpu, cpu]
        with warned():
            session = onnxruntime.InferenceSession(DOUBLE, providers=[cpu, gpu])
        with warned(gpu, gpu):
            onnxruntime.InferenceSession(DOUBLE, providers=[(gpu, {}), cpu])
            session.set_providers([gpu, cpu])


def test_a_seed_gives_onnxruntimes_random_numbers(child):
    model = model_of([make_node("RandomUniformLike", ["x"], ["y"])], [port("x")], [port("y")])

    def draw():
        onnxruntime.set_seed(5)
        return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": X})

    @child
    def _():
        expected = draw()
        inferd.patch_onnxruntime()
        with warned("set_seed"):
            assert_array_equal(draw(), expected)
            onnxruntime.InferenceSession(DOUBLE)


@pytest.mark.parametrize("fate", ["kept", "replaced", "overwritten"])
def test_an_adapter_moves_an_open_session_with_its_first_content_and_options(child, tmp_path, fate):
    path = small_models.save(with_default(), tmp_path / "model.onnx")
    file = onnxruntime.AdapterFormat()
    file.set_parameters({"factor": TEN})
    file.export_adapter(str(tmp_path / "adapter"))

    @child
    def _():
        inferd.patch_onnxruntime()
        options, run_options = onnxruntime.SessionOptions(), onnxruntime.RunOptions()
        session = onnxruntime.InferenceSession(path, options)
        binding = session.io_binding()
        options.optimized_model_filepath = str(tmp_path / "unwanted.onnx")
        if fate == "replaced":
            path.unlink()
        if fate != "kept":
            model = with_default(3)
            model.doc_string = "Another size."
            onnx.save(model, path)
        adapter = onnxruntime.LoraAdapter()
        adapter.Load(str(tmp_path / "adapter"))
        run_options.add_active_adapter(adapter)
        if fate == "overwritten":
            assert "add_active_adapter" in str(failure(session.run, None, {"x": X}, run_options))
            return
        with warned("add_active_adapter"):
            assert_array_equal(session.run(None, {"x": X}, run_options), [10 * X])
        binding.bind_cpu_input("x", X)
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        assert_array_equal(binding.copy_outputs_to_cpu(), [2 * X])
        assert not (tmp_path / "unwanted.onnx").exists()


def test_a_mistake_does_not_move_a_session_and_values_are_onnxruntimes(child):
    @child
    def _():
        inferd.patch_onnxruntime()
        session = onnxruntime.InferenceSession(with_default().SerializeToString())
        with warned():
            assert isinstance(failure(session.run, None, {"x": X, "other": X}), state.InvalidArgument)
            (value,) = session.run_with_ort_values(None, {"x": onnxruntime.OrtValue.ortvalue_from_numpy(X)})
        assert isinstance(value, onnxruntime.OrtValue)
        assert_array_equal(value.numpy(), 2 * X)
        with warned():
            assert_array_equal(session.run(None, {"x": X, "factor": TEN}), [10 * X])


def test_a_session_outlives_the_daemon(start_daemon, fork, monkeypatch):
    daemon = start_daemon()
    monkeypatch.setenv("INFERD_SOCKET", daemon.socket)

    def work():
        inferd.patch_onnxruntime()
        _fallback._RESTART_WAIT_S = 0.1
        session, closed = onnxruntime.InferenceSession(DOUBLE), onnxruntime.InferenceSession(DOUBLE)
        closed.close()
        os.kill(daemon.process.pid, signal.SIGKILL)
        with warned("waited 0.1 s"):
            assert_array_equal(session.run(None, {"x": X}), [2 * X])
            assert_array_equal(session.run(None, {"x": X}), [2 * X])
            assert "closed" in str(failure(closed.run, None, {"x": X}))

    fork(work)()
    daemon.kill()


def test_a_node_that_rejects_its_inputs_moves_a_session_only_if_onnxruntime_accepts_them(child):
    nodes = [make_node("Gather", ["x", "i"], ["g"]), make_node("Compress", ["g", "keep"], ["y"], axis=0)]
    inputs = [port("x"), port("i", np.int64, [1]), port("keep", bool, ["n"])]
    model = model_of(nodes, inputs, [port("y")]).SerializeToString()

    @child
    def _():
        inferd.patch_onnxruntime()
        session = onnxruntime.InferenceSession(model)
        runtime, opened = _fallback.Policy.runtime, []
        original = runtime.InferenceSession.__init__
        runtime.InferenceSession.__init__ = lambda *given: opened.append(original(*given))
        for index in (2, 3):
            with warned():
                error = failure(session.run, None, {"x": X, "i": [index], "keep": [True]})
            assert isinstance(error, state.InvalidArgument) and f"index {index}" in str(error)
        assert len(opened) == 1
        with warned('node "y"'):  # ONNX Runtime ignores the flags beyond the axis.
            assert_array_equal(session.run(None, {"x": X, "i": [1], "keep": [True, True]}), [X[1:]])
