"""Unmodified Triton and KServe clients, and the commands in the documentation."""

import asyncio
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
import tritonclient.http.aio as triton_aio
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from support.daemon_process import ROOT
from support.web import call, wait_until_ready

ROWS = np.array([[1, 3, 2], [6, 5, 4]], np.float32)


class Blocking:
    """Gives the asyncio client the other one's interface."""

    def __init__(self, url):
        async def connect():
            return triton_aio.InferenceServerClient(url)

        self._loop = asyncio.new_event_loop()
        self._client = self._loop.run_until_complete(connect())

    def __getattr__(self, name):
        method = getattr(self._client, name)
        assert inspect.iscoroutinefunction(method)
        return lambda *arguments, **options: self._loop.run_until_complete(method(*arguments, **options))

    def close(self):
        self._loop.run_until_complete(self._client.close())
        self._loop.close()


@pytest.fixture(params=[triton.InferenceServerClient, Blocking], ids=["sync", "asyncio"])
def stock(request, web):
    client = request.param(f"127.0.0.1:{web.http_port}")
    yield client
    client.close()


def feed(array, name="x", binary=True):
    given = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    given.set_data_from_numpy(array, binary_data=binary)
    return given


def refusal(method, *arguments, **options):
    with pytest.raises(InferenceServerException) as caught:
        method(*arguments, **options)
    return f"{caught.value.status()} {caught.value.message()}"


def test_health(stock):
    assert stock.is_server_live()
    assert stock.is_server_ready()
    assert stock.is_model_ready("ranked")
    assert stock.is_model_ready("ranked", "1")
    assert not stock.is_model_ready("ranked", "3")
    assert not stock.is_model_ready("absent")


def test_metadata_and_config(stock):
    assert "binary_tensor_data" in stock.get_server_metadata()["extensions"]
    metadata = stock.get_model_metadata("ranked", "1")
    assert metadata["versions"] == ["1", "2"]
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 3]}]
    config = stock.get_model_config("ranked")
    assert (config["max_batch_size"], config["version_policy"]) == (8, {"all": {}})
    assert (config["input"][0]["dims"], config["input"][0]["format"]) == ([3], "FORMAT_NONE")
    assert config["output"][0]["data_type"] == "TYPE_FP32"
    assert stock.get_model_metadata('naïve "name"')["name"] == 'naïve "name"'


def test_batching_is_inferred_without_a_config(stock):
    config = stock.get_model_config("double")
    assert config["max_batch_size"] > 0
    assert config["input"][0]["dims"] == [-1]
    assert stock.get_model_config("mixed")["max_batch_size"] == 0


@pytest.mark.parametrize("binary_out", [True, False])
@pytest.mark.parametrize("binary_in", [True, False])
def test_infer(stock, binary_in, binary_out):
    result = stock.infer(
        "pair",
        [feed(ROWS, "b", binary_in), feed(3 * ROWS, "a")],
        outputs=[triton.InferRequestedOutput("difference", binary_out), triton.InferRequestedOutput("sum")],
        request_id="seven",
        priority=1,
        timeout=60_000_000,
        parameters={"unknown": "ignored"},
    )
    assert result.get_response()["id"] == "seven"
    np.testing.assert_array_equal(result.as_numpy("difference"), 2 * ROWS)
    np.testing.assert_array_equal(result.as_numpy("sum"), 4 * ROWS)


def test_versions(stock):
    for asked, served in [("", 2), ("1", 1), ("2", 2)]:
        result = stock.infer("ranked", [feed(ROWS)], model_version=asked)
        assert result.get_response()["model_version"] == str(served)
        np.testing.assert_array_equal(result.as_numpy("y"), served * ROWS)


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compression(stock, algorithm):
    x = np.arange(300_000, dtype=np.float32).reshape(3, -1)
    result = stock.infer(
        "double", [feed(x)], request_compression_algorithm=algorithm, response_compression_algorithm=algorithm
    )
    np.testing.assert_array_equal(result.as_numpy("y"), 2 * x)


@pytest.mark.parametrize("binary", [True, False])
def test_classification(stock, binary):
    def classes(model, count):
        asked = triton.InferRequestedOutput("y", binary, class_count=count)
        return stock.infer(model, [feed(ROWS)], outputs=[asked]).as_numpy("y").astype(str).tolist()

    assert classes("ranked", 2) == [
        ["6.000000:1:bee", "4.000000:2:cow"],
        ["12.000000:0:ant", "10.000000:1:bee"],
    ]
    assert classes("double", 9)[0] == ["6.000000:1:dog", "4.000000:2", "2.000000:0:cat"]
    assert classes("float32", 2) == ["6.000000:3", "5.000000:4"]


def test_statistics(stock):
    def counts():
        (model,) = stock.get_inference_statistics("ranked", "2")["model_stats"]
        outcomes = model["inference_stats"]
        return np.array([model["inference_count"], outcomes["success"]["count"], outcomes["fail"]["count"]])

    before = counts()
    stock.infer("ranked", [feed(ROWS)])
    refusal(stock.infer, "ranked", [feed(ROWS, "z")])
    assert (counts() - before).tolist() == [2, 1, 1]
    assert len(stock.get_inference_statistics("ranked")["model_stats"]) == 2
    assert {"ranked", "pair"} < {model["name"] for model in stock.get_inference_statistics()["model_stats"]}


def test_unload_and_load(stock):
    def entry():
        return next(model for model in stock.get_model_repository_index() if model["name"] == "wide")

    stock.unload_model("wide")
    assert entry() == {"name": "wide", "version": "1", "state": "UNAVAILABLE", "reason": "unloaded"}
    assert not stock.is_model_ready("wide")
    stock.load_model("wide")
    assert entry() == {"name": "wide", "version": "1", "state": "READY"}
    assert stock.infer("wide", [feed(np.ones((1, 4), np.float32))]).as_numpy("y").shape == (1, 4)


def test_errors_name_their_cause(stock):
    assert re.match('404 .*did you mean "double"', refusal(stock.infer, "duble", [feed(ROWS)]))
    assert re.match("400 .*INT32.*FP32", refusal(stock.infer, "double", [feed(ROWS.astype(np.int32))]))
    assert re.match("404 .*under --models", refusal(stock.load_model, "absent"))
    assert refusal(stock.infer, "counter", [feed(np.array(2**62), "trips")], timeout=1000).startswith("504")


def test_missing_extensions_are_refused(stock):
    shared = triton.InferInput("x", [1, 1], "FP32")
    shared.set_shared_memory("region", 4)
    for text in [
        refusal(stock.infer, "double", [shared]),
        refusal(stock.infer, "double", [feed(ROWS)], sequence_id=1, sequence_start=True),
        refusal(stock.register_system_shared_memory, "region", "/key", 64),
        refusal(stock.load_model, "double", config="{}"),
        refusal(stock.get_trace_settings),
        refusal(stock.get_log_settings),
    ]:
        assert re.match("400 .*not supported", text)
    assert stock.get_system_shared_memory_status() == []
    stock.unregister_cuda_shared_memory()


def test_perf_analyzer(web):
    program = Path(sys.executable).with_name("perf_analyzer")
    if not program.exists():
        pytest.skip("perf_analyzer could not be installed")
    # Its defaults take half a minute, and on a shared machine may never find the times stable.
    brief = ["--measurement-interval=200", "--stability-percentage=999"]
    command = [program, "-m", "ranked", "-u", f"127.0.0.1:{web.http_port}", *brief]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"Successful request count: (\d+)", result.stdout)[1]) > 0


def test_examples_in_the_documentation(start_daemon, tmp_path):
    daemon = wait_until_ready(start_daemon("--models", ROOT / "demo/digits.onnx", "--http-admin", http=True))
    page = (
        (ROOT / "docs/developing/http.md")
        .read_text()
        .replace("127.0.0.1:8000", f"127.0.0.1:{daemon.http_port}")
    )
    page = page.replace("$XDG_RUNTIME_DIR/inferd.sock", daemon.socket).replace("curl ", "curl --fail ")
    (tmp_path / "demo").symlink_to(ROOT / "demo")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    runners = {"sh": ["bash", "-eo", "pipefail", "-c"], "python": [sys.executable, "-c"]}

    blocks = [
        block for block in re.findall(r"```(sh|python)\n(.*?)```", page, re.S) if "--models" not in block[1]
    ]
    assert len(blocks) >= 3
    for language, code in blocks:
        result = subprocess.run(
            [*runners[language], code], cwd=tmp_path, env={"PATH": path}, capture_output=True, text=True
        )
        assert result.returncode == 0, code + result.stderr
        assert "classification" not in code or re.search(r'"[\d.]+:7"', result.stdout)
    assert call(daemon, "/v2/models/digits/stats").json["model_stats"][0]["inference_count"] >= 3
