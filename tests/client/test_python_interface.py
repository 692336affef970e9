"""Each part of ONNX Runtime's interface works as there, is harmless, or is an error that names it."""

import asyncio
import copy
import fcntl
import os
import pickle
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx.helper import make_node
from onnxruntime.capi import onnxruntime_pybind11_state as state

import inferd
from support import small_models
from support.errors import failure
from support.small_models import model_of, port

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
either_runtime = pytest.mark.parametrize("runtime", [inferd, onnxruntime])

X = np.arange(6, dtype=np.float32).reshape(2, 3)
TEN = onnxruntime.OrtValue.ortvalue_from_numpy(np.array(10, np.float32))


@pytest.fixture
def ours(daemon):
    return lambda source, *arguments, **keywords: inferd.InferenceSession(
        source, *arguments, socket=daemon.socket, **keywords
    )


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pytest.mark.parametrize(
    ("name", "lacking"),
    [
        ("InferenceSession", set()),
        ("SessionOptions", set()),
        ("RunOptions", set()),
        ("IOBinding", set()),
        ("OrtValue", {"as_sparse_tensor", "ort_value_from_sparse_tensor"}),
    ],
)
def test_every_member_has_been_considered(name, lacking):
    assert public(getattr(onnxruntime, name)) - public(getattr(inferd, name)) == lacking


@either_runtime
def test_harmless_options_draw_no_warning(ours, folder, runtime):
    options, run_options = runtime.SessionOptions(), runtime.RunOptions()
    options.intra_op_num_threads = 3
    options.enable_mem_pattern = options.enable_cpu_mem_arena = False
    options.execution_mode = runtime.ExecutionMode.ORT_PARALLEL
    options.execution_order = runtime.ExecutionOrder.PRIORITY_BASED
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("ep.context_enable", "0")
    run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "")
    providers = ["CUDAExecutionProvider", ("CPUExecutionProvider", {"use_arena": "0"})]
    session = ours(folder / "double.onnx", options, providers, disabled_optimizers=["ConstantFolding"])
    assert_array_equal(session.run(None, {"x": X}, run_options), [2 * X])


@either_runtime
@pytest.mark.parametrize(
    ("named", "change"),
    [
        ("add_initializer", lambda options: options.add_initializer("factor", TEN)),
        ("add_external_initializers", lambda options: options.add_external_initializers(["factor"], [TEN])),
        (
            "files_in_memory",
            lambda options: options.add_external_initializers_from_files_in_memory(["data"], [b"1234"], [4]),
        ),
        ("optimized_model_filepath", lambda options: setattr(options, "optimized_model_filepath", "a.onnx")),
        ("enable_profiling", lambda options: setattr(options, "enable_profiling", True)),
        ("ep.context_enable", lambda options: options.add_session_config_entry("ep.context_enable", "1")),
        ("cancel", lambda options: options.set_load_cancellation_flag(True)),
    ],
)
def test_an_option_that_needs_onnxruntime_is_named(ours, tmp_path, runtime, named, change):
    options = runtime.SessionOptions()
    path = small_models.save(small_models.scale(), tmp_path / "model.onnx", "data")
    assert_array_equal(ours(path, options).run(None, {"x": X}), [2 * X])
    change(options)
    error = failure(ours, path, options)
    assert error.code == "unsupported" and named in str(error).lower()


def test_asking_what_options_hold_leaves_them_as_they_were(ours, folder):
    options = onnxruntime.SessionOptions()
    ours(folder / "double.onnx", options)
    assert_array_equal(
        onnxruntime.InferenceSession(folder / "double.onnx", options).run(None, {"x": X}), [2 * X]
    )


def test_a_weight_that_replaces_a_constant_in_a_branch_is_noticed(ours):
    constant = make_node("Constant", [], ["inner"], value=onnx.numpy_helper.from_array(np.float32(1)))
    branch = onnx.helper.make_graph([constant], "branch", [], [port("inner")])
    node = make_node("If", ["x"], ["y"], then_branch=branch, else_branch=branch)
    options = onnxruntime.SessionOptions()
    options.add_initializer("inner", TEN)
    model = model_of([node], [port("x", bool, [])], [port("y")])
    assert '"inner"' in str(failure(ours, model.SerializeToString(), options))


def test_a_copy_of_our_options_keeps_what_they_hold(ours, folder):
    options = inferd.SessionOptions()
    options.register_custom_ops_library("libops.so")
    for each in (copy.copy(options), pickle.loads(pickle.dumps(options))):
        assert "register_custom_ops_library" in str(failure(ours, folder / "double.onnx", each))


@either_runtime
def test_an_adapter_is_named(ours, folder, tmp_path, runtime):
    file = onnxruntime.AdapterFormat()
    file.set_parameters({"factor": onnxruntime.OrtValue.ortvalue_from_numpy(X)})
    file.export_adapter(str(tmp_path / "adapter"))
    adapter, options = onnxruntime.LoraAdapter(), runtime.RunOptions()
    adapter.Load(str(tmp_path / "adapter"))
    options.add_active_adapter(adapter)
    assert "add_active_adapter" in str(failure(ours(folder / "double.onnx").run, None, {"x": X}, options))


@either_runtime
@pytest.mark.parametrize("level", ["ORT_ENABLE_ALL", "ORT_DISABLE_ALL"])
@pytest.mark.parametrize(
    ("kind", "key"), [("name", "rows"), ("denotation", "data_batch"), ("name", "absent")]
)
def test_free_dimensions_are_fixed_as_in_onnxruntime(ours, runtime, level, kind, key):
    model = small_models.scale()
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"

    def behaviour(open_session, runtime):
        options = runtime.SessionOptions()
        options.graph_optimization_level = getattr(runtime.GraphOptimizationLevel, level)
        getattr(options, f"add_free_dimension_override_by_{kind}")(key, 2)
        session = open_session(model.SerializeToString(), options)
        seen = [each.shape for each in session.get_inputs() + session.get_outputs()]
        for rows in (2, 1):
            try:
                seen.append(session.run(None, {"x": X[:rows]})[0].tolist())
            except state.InvalidArgument:
                seen.append("refused")
        return seen

    assert behaviour(ours, runtime) == behaviour(onnxruntime.InferenceSession, onnxruntime)


@pytest.mark.parametrize("names", [None, "", (), ("y", "y")])
@pytest.mark.parametrize("x", [np.array(3), np.array([3]), np.array([[3]]), [3.7]])
def test_results_have_onnxruntimes_number_order_and_types(ours, names, x):
    outputs = [port(name, np.int64, []) for name in ("z", "y")]
    nodes = [make_node("Neg", ["x"], ["y"]), make_node("Abs", ["x"], ["z"])]
    model = model_of(nodes, [port("x", np.int64, [])], outputs).SerializeToString()
    got, expected = (
        each(model).run(names, {"x": x, "unused": None}) for each in (ours, onnxruntime.InferenceSession)
    )
    assert type(got) is list and [type(each) for each in got] == [type(each) for each in expected]
    assert_array_equal(got, expected, strict=True)
    assert all(each.flags.writeable for each in got)


def test_metadata_and_type_names_are_onnxruntimes(ours):
    node = make_node("Cast", ["x"], ["y"], to=onnx.TensorProto.FLOAT8E4M3FN)
    output = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT8E4M3FN, [1])
    model = model_of([node], [port("x", shape=[1])], [output])
    model.graph.doc_string = "Rounds."

    def description(open_session):
        session = open_session(model.SerializeToString())
        meta = session.get_modelmeta()
        return meta.graph_description, meta.version, str(session.get_outputs()[0]), session._model_bytes

    assert description(ours) == description(onnxruntime.InferenceSession)


@either_runtime
def test_bound_outputs_are_onnxruntimes(ours, folder, runtime):
    def behaviour(open_session, runtime):
        session, a, target = open_session(folder / "pair.onnx"), X.copy(), np.ones_like(X)
        binding = session.io_binding()
        binding.bind_cpu_input("a", a)
        binding.bind_ortvalue_input("b", b := runtime.OrtValue.ortvalue_from_numpy(X.copy()))
        for name in ("difference", "sum", "difference"):
            binding.bind_output(name)
        binding.bind_ortvalue_output("sum", runtime.OrtValue.ortvalue_from_numpy(target))
        seen = [each.has_value() for each in binding.get_outputs()]
        for _ in range(2):
            session.run_with_iobinding(binding)
            seen += [each.tolist() for each in (target, *binding.copy_outputs_to_cpu())]
            seen += [(each.shape(), each.data_type()) for each in binding.get_outputs()]
            a += 1
            b.update_inplace(5 * X.ravel())
        with pytest.raises(RuntimeError):
            b.update_inplace(X[0])
        return seen

    assert behaviour(ours, runtime) == behaviour(onnxruntime.InferenceSession, onnxruntime)


def test_values_that_are_not_plain_tensors_are_named(ours, folder):
    session, device = ours(folder / "double.onnx"), onnxruntime.OrtDevice.make("cpu", 0)
    sparse = onnxruntime.SparseTensor.sparse_coo_from_numpy([2, 3], X[0], np.arange(3), device)
    for value, named in [
        (sparse, "SparseTensor"),
        (onnxruntime.OrtValue.ort_value_from_sparse_tensor(sparse), "dense"),
        (onnxruntime.OrtValue.ortvalue_from_shape_and_type([8], onnx.TensorProto.INT4), "packed int4"),
    ]:
        error = failure(session.run, None, {"x": value})
        assert error.code == "unsupported" and named in str(error)


UNKNOWN_OPERATOR = model_of([make_node("Nope", ["x"], ["y"])], [port("x")], [port("y")]).SerializeToString()
PAIR = small_models.pair().SerializeToString()


def terminated():
    options = onnxruntime.RunOptions()
    options.terminate = True
    return options


@pytest.mark.parametrize(
    "mistake",
    [
        lambda open_session: open_session("/absent.onnx"),
        lambda open_session: open_session(PAIR[:50]),
        lambda open_session: open_session(PAIR[:50], onnxruntime.SessionOptions()),
        lambda open_session: open_session(b"", onnxruntime.SessionOptions()),
        lambda open_session: open_session(UNKNOWN_OPERATOR),
        lambda open_session: open_session(7),
        lambda open_session: open_session(PAIR).run(None, {"a": X}),
        lambda open_session: open_session(PAIR).run(None, {"a": X, "b": X, "c": X}),
        lambda open_session: open_session(PAIR).run(None, {"a": X, "b": X.astype(float)}),
        lambda open_session: open_session(PAIR).run(None, {"a": X, "b": X.T.copy()}),
        lambda open_session: open_session(PAIR).run(["product"], {"a": X, "b": X}),
        lambda open_session: open_session(PAIR).run("sum", {"a": X, "b": X}),
        lambda open_session: open_session(PAIR).run(None, {"a": X, "b": X}, terminated()),
        lambda open_session: (session := open_session(PAIR)).run_with_iobinding(session.io_binding()),
    ],
)
def test_a_handler_for_onnxruntimes_exception_catches_ours(ours, mistake):
    with pytest.raises(Exception) as theirs:
        mistake(onnxruntime.InferenceSession)
    error = failure(mistake, ours)
    sent = pickle.loads(pickle.dumps(error))
    assert isinstance(error, theirs.type) and isinstance(sent, theirs.type)
    assert (str(sent), sent.code) == (str(error), error.code)


def test_bytes_load_on_a_python_without_memfd_create(ours, monkeypatch):
    for module, prefixes in ((os, ("memfd_", "MFD_")), (fcntl, ("F_ADD_SEALS", "F_SEAL_"))):
        for name in [name for name in vars(module) if name.startswith(prefixes)]:
            monkeypatch.delattr(module, name)
    assert_array_equal(ours(small_models.scale(9).SerializeToString()).run(None, {"x": X}), [9 * X])


def test_too_many_inputs_are_refused_before_they_are_read(ours):
    error = failure(ours(PAIR).run, None, dict.fromkeys(map(str, range(4097)), np.array(["unreadable"])))
    assert error.code == "too_large" and "4096" in str(error)


def test_a_precision_that_the_cpu_lacks_is_reported(start_daemon, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    daemon = start_daemon()

    async def load(precision):
        async with inferd.AsyncClient(daemon.socket) as client:
            await client.load("later", PAIR, precision)

    with daemon.client() as client, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        for precision in (None, "f32", "bf16"):
            client.load("pair", PAIR, precision)
            asyncio.run(load(precision))
            inferd.InferenceSession(PAIR, socket=daemon.socket, precision=precision)
    assert [("no bf16" in str(each.message), each.filename) for each in caught] == [(True, __file__)] * 3
