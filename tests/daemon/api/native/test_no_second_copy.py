"""Weights that are in memory are not paid for again, even while a second file of them is read."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import inferd
from inferd import _wire as wire
from support import small_models
from support.raw_client import RawClient
from support.workloads import FLOAT, Perceptron, assemble, declare, sum_of_tables, tables

MIB = 2**20
X = {"x": np.zeros(1, np.int64)}
WIDTH, LAYERS = 256, 48


def layers(kind, last_node):
    """12 MiB of weights, in a form that the load packs, and may transpose, join, scale or widen first."""
    rng, nodes, weights, value = np.random.default_rng(0), [], {}, "x"

    def add(operator, *inputs, **attributes):
        nodes.append(helper.make_node(operator, inputs, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(array):
        weights[name := f"w{len(weights)}"] = array.astype(np.float16 if kind == "f16" else np.float32)
        return name

    def matrix(*more):
        return constant(rng.standard_normal((WIDTH, WIDTH, *more), np.float32) / 16)

    value = add("Cast", value, to=onnx.TensorProto.FLOAT16) if kind == "f16" else value
    while len(weights) < LAYERS * (2 if kind == "scaled" else 1):
        if kind == "transposed":
            value = add("Gemm", value, matrix(), transB=1)
        elif kind == "joined":
            value = add("Max", *(add("MatMul", value, matrix()) for _ in range(3)))
        elif kind == "scaled":
            value = add("Mul", add("Conv", value, matrix(1, 1)), constant(1 + rng.random((WIDTH, 1, 1)) / 8))
        else:
            value = add("MatMul", value, matrix())
        value = add("Tanh", value)
    nodes.append(helper.make_node(last_node, [add("Cast", value, to=FLOAT)], ["y"]))
    return assemble(
        nodes, [declare("x", FLOAT, [1, WIDTH, 1, 1] if kind == "scaled" else [1, WIDTH])], **weights
    )


def memory(client):
    return client.stats()["memory"]


@pytest.mark.parametrize("kind", ["plain", "transposed", "joined", "scaled", "f16", "external"])
def test_a_swap_to_another_graph_with_the_same_weights_needs_no_room_for_them(start_daemon, tmp_path, kind):
    x = {"x": np.ones((1, WIDTH, 1, 1) if kind == "scaled" else (1, WIDTH), np.float32)}
    answers = []
    with start_daemon("--memory-limit", "20M", "--kernels", "own").client() as client:
        for last_node in ("Identity", "Neg"):
            model = onnx.load_from_string(layers(kind, last_node))
            client.load(
                "m", small_models.save(model, tmp_path / "m.onnx", "data" if kind == "external" else None)
            )
            answers.append(client.infer("m", x)["y"])
    assert answers[0].any()
    np.testing.assert_array_equal(answers[0], -answers[1])


def test_so_does_a_swap_in_the_repository(start_daemon, tmp_path):
    (tmp_path / "m.onnx").write_bytes(tables(16))
    daemon = start_daemon("--models", tmp_path)
    with daemon.client() as client:
        assert client.infer("m", X)["y"] == sum_of_tables(16)
        (tmp_path / ".new").write_bytes(tables(16, last_node="Neg"))
        (tmp_path / ".new").rename(tmp_path / "m.onnx")
        daemon.wait_until(lambda: client.infer("m", X)["y"] == -sum_of_tables(16), "the swap")
        assert memory(client)["peak_bytes"] < 18 * MIB


def test_sessions_that_open_together_hold_one_copy_and_cause_one_read_after_a_restart(start_daemon, tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(tables(16))
    first = start_daemon()
    with ThreadPoolExecutor(12) as pool:
        opened = list(pool.map(lambda _: inferd.InferenceSession(path, socket=first.socket), range(12)))
        with first.client() as client:
            assert memory(client)["peak_bytes"] < 20 * MIB
        first.kill()
        second = start_daemon(socket=first.socket)
        assert list(pool.map(lambda each: each.run(None, X)[0], opened)) == [sum_of_tables(16)] * 12
    read_bytes = int(Path(f"/proc/{second.pid}/io").read_text().split()[1])
    assert read_bytes < 2 * path.stat().st_size


def test_a_file_that_changes_between_its_two_readings_is_refused_and_spoils_no_cache(start_daemon, tmp_path):
    """The daemon hashes the model's own file, and then waits for its external data."""
    daemon, genuine = start_daemon(), Perceptron(512, 4, seed=1)
    model = onnx.load_from_string(genuine.file)
    last = model.graph.initializer[-1]
    (tmp_path / "data").write_bytes(last.raw_data)
    onnx.external_data_helper.set_external_data(last, "data")
    last.ClearField("raw_data")
    content = model.SerializeToString()
    (tmp_path / "m.onnx").write_bytes(content)
    with (
        daemon.client() as client,
        RawClient(daemon.socket) as raw,
        (tmp_path / "m.onnx").open("r+b", buffering=0) as file,
        (tmp_path / "data").open("rb") as data,
    ):
        client.load("as_large", Perceptron(512, 3).file)
        request = raw.send(wire.LOAD, wire.model_fields("changed"), [file.fileno()])
        assert raw.receive().kind == wire.NEED_FILES
        file.seek(content.index(genuine.weights[0].tobytes()))
        file.write(bytes(MIB // 2))
        raw.send(wire.FILES, descriptors=[data.fileno()], to=request)
        assert "changed while it was being read" in raw.receive().text
        client.load("genuine", genuine.file)
        genuine.check(genuine.rows(2), client.infer("genuine", {"x": genuine.rows(2)})["y"])
