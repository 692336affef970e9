"""Stock gRPC clients, unchanged."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.grpc.aio
from google.protobuf import descriptor_pb2, descriptor_pool, json_format
from tritonclient.grpc import service_pb2

from support.daemon_process import ROOT
from support.grpc_calls import address, fails, inputs_of, streaming
from support.web import call, wait_until_ready

ROWS = np.arange(6, dtype=np.float32).reshape(2, 3)
PROGRAMS = Path(sys.executable).parent


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def grpcurl(web, *arguments, options=()):
    return run(PROGRAMS / "grpcurl", "-plaintext", *options, address(web), *arguments)


@pytest.mark.parametrize("unix", [False, True])
def test_triton_infers(connect, web, unix):
    client = connect(web, unix)
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("twice")
    assert not client.is_model_ready("absent") and not client.is_model_ready("ranked", "3")
    result = client.infer(
        "ranked", inputs_of(x=ROWS), model_version="1", request_id="é", priority=1, timeout=10**7
    )
    np.testing.assert_array_equal(result.as_numpy("y"), ROWS)
    reply = result.get_response()
    assert (reply.model_name, reply.model_version, reply.id) == ("ranked", "1", "é")
    np.testing.assert_array_equal(client.infer("ranked", inputs_of(x=ROWS)).as_numpy("y"), 2 * ROWS)


def test_each_type_keeps_its_bits(stock, dtype):
    values = np.frombuffer(np.random.default_rng(0).bytes(24), np.uint8)
    values = values % 2 == 1 if dtype == "bool" else values.view(dtype)
    assert stock.infer(dtype, inputs_of(x=values)).as_numpy("y").tobytes() == values.tobytes()


def test_misaligned_and_empty_tensors(stock):
    result = stock.infer("mixed", inputs_of(number=np.int64([-(2**62)]), flag=np.uint8([7])))
    assert (result.as_numpy("number_out").item(), result.as_numpy("flag_out").item()) == (-(2**62), 7)
    assert stock.infer("float32", inputs_of(x=np.zeros((2, 0), np.float32))).as_numpy("y").shape == (2, 0)


def test_strings_and_classes(stock):
    texts = np.array([[b"", "naïve".encode()], [b"\0\xff", b"x" * 70000]], object)
    np.testing.assert_array_equal(stock.infer("strings", inputs_of(x=texts)).as_numpy("y"), texts)
    ranked = stock.infer(
        "ranked", inputs_of(x=ROWS), outputs=[triton.InferRequestedOutput("y", class_count=2)]
    )
    assert ranked.as_numpy("y").tolist() == [
        [b"4.000000:2:cow", b"2.000000:1:bee"],
        [b"10.000000:2:cow", b"8.000000:1:bee"],
    ]


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_a_tensor_of_many_windows(stock, compression):
    values = np.arange(3 * 2**19 + 1, dtype=np.float32) % 251
    result = stock.infer("twice", inputs_of(x=values), compression_algorithm=compression)
    np.testing.assert_array_equal(result.as_numpy("y"), 2 * values)


def test_a_stream_keeps_its_order_and_outlives_errors(stock):
    """More requests than a stream may have in hand, of very different costs."""
    sizes = [2**19 if index % 200 == 0 else 1 for index in range(700)]
    with streaming(stock) as replies:
        for index, size in enumerate(sizes):
            model = "absent" if index == 5 else "twice"
            stock.async_stream_infer(
                model, inputs_of(x=np.full(size, index, np.float32)), request_id=str(index)
            )
        for index, size in enumerate(sizes):
            reply = replies.get()
            if index == 5:
                assert "Request for unknown model" in reply.message()
                continue
            assert reply.get_response().id == str(index)
            assert reply.get_response().parameters["triton_final_response"].bool_param
            np.testing.assert_array_equal(reply.as_numpy("y"), np.full(size, 2 * index))


def test_asyncio(web):
    async def requests():
        for factor in range(3):
            yield {"model_name": "twice", "inputs": inputs_of(x=factor * ROWS)}

    async def talk():
        async with tritonclient.grpc.aio.InferenceServerClient(address(web)) as client:
            assert (await client.get_model_metadata("twice")).inputs[0].name == "x"
            many = await asyncio.gather(*(client.infer("twice", inputs_of(x=n * ROWS)) for n in range(1500)))
            assert [each.as_numpy("y")[0, 1] for each in many] == list(range(0, 3000, 2))
            streamed = [result.as_numpy("y")[0, 1] async for result, _ in client.stream_infer(requests())]
            assert streamed == [0, 2, 4]

    asyncio.run(talk())


@pytest.mark.parametrize("model", ["ranked", "pair", "counter", "strings", 'naïve "name"'])
def test_descriptions_are_those_of_http(stock, web, model):
    def by_http(path, message, body=None, key=None):
        document = call(web, path.replace(" ", "%20"), body).json
        return json_format.ParseDict({key: document} if key else document, type(message)()) == message

    assert by_http("/v2", stock.get_server_metadata())
    assert by_http(f"/v2/models/{model}", stock.get_model_metadata(model))
    assert by_http(f"/v2/models/{model}/config", stock.get_model_config(model).config)
    assert by_http(f"/v2/models/{model}/stats", stock.get_inference_statistics(model))
    assert by_http("/v2/repository/index", stock.get_model_repository_index(), b"", "models")


def test_statistics_count_calls(stock):
    def counts():
        stats = stock.get_inference_statistics("wide", "1").model_stats[0]
        return np.array([stats.inference_stats.success.count, stats.inference_stats.fail.count])

    before = counts()
    stock.infer("wide", inputs_of(x=np.ones((1, 4), np.float32)))
    with fails("INVALID_ARGUMENT", 'model "wide"'):
        stock.infer("wide", inputs_of(nope=ROWS))
    assert (counts() - before).tolist() == [1, 1]
    assert len(stock.get_inference_statistics().model_stats) > 5


def test_repository_calls(stock):
    stock.unload_model("pair")
    assert not stock.is_model_ready("pair")
    stock.load_model("pair")
    assert stock.is_model_ready("pair")
    with fails("NOT_FOUND", "absent"):
        stock.load_model("absent")
    with fails("UNIMPLEMENTED", "config or files"):
        stock.load_model("pair", config="{}")


def test_extensions_that_are_refused(stock):
    for refused in (
        lambda: stock.register_system_shared_memory("region", "/key", 8),
        lambda: stock.get_system_shared_memory_status("region"),
        lambda: stock.infer("twice", [triton.InferInput("x", [2], "FP32").set_shared_memory("region", 8)]),
        lambda: stock.infer("twice", inputs_of(x=ROWS), sequence_id=7),
        stock.get_trace_settings,
        stock.get_log_settings,
    ):
        with fails("UNIMPLEMENTED", "not supported"):
            refused()
    assert not stock.get_system_shared_memory_status().regions
    stock.unregister_cuda_shared_memory()


def test_kserve_client(web):
    run(sys.executable, Path(__file__).with_name("kserve_client.py"), address(web))


@pytest.mark.parametrize("options", [[], ["--streaming", "--async"]], ids=["unary", "streaming"])
def test_perf_analyzer(web, options):
    if not (PROGRAMS / "perf_analyzer").exists():
        pytest.skip("perf_analyzer could not be installed")
    brief = ["--request-count=200", "--concurrency-range=4", *options]
    report = run(PROGRAMS / "perf_analyzer", "-i", "grpc", "-m", "ranked", "-u", address(web), *brief)
    assert int(re.search(r"Successful request count: (\d+)", report)[1]) > 0


def test_grpcurl_by_reflection(web):
    assert {"inference.GRPCInferenceService", "grpc.health.v1.Health"} < set(grpcurl(web, "list").split())
    assert "rpc ModelStreamInfer ( stream " in grpcurl(web, "describe")
    given = {"name": "x", "datatype": "FP32", "shape": [1], "contents": {"fp32_contents": [1.5]}}
    request = {"model_name": "twice", "inputs": [given], "parameters": {"priority": {"int64_param": 1}}}
    reply = grpcurl(web, "inference.GRPCInferenceService/ModelInfer", options=["-d", json.dumps(request)])
    assert json_format.Parse(reply, service_pb2.ModelInferResponse()).raw_output_contents == [
        np.float32(3).tobytes()
    ]
    assert json.loads(grpcurl(web, "grpc.health.v1.Health/Check")) == {"status": "SERVING"}


def test_reflection_agrees_with_tritons_schema(web, tmp_path):
    grpcurl(web, "describe", options=["-protoset-out", tmp_path / "set"])
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file:
        pool.Add(file)

    def facts(field):
        oneof = field.containing_oneof and field.containing_oneof.name
        values = field.enum_type and [(value.name, value.number) for value in field.enum_type.values]
        return field.number, field.type, field.is_repeated, oneof, values

    def compare(ours, theirs):
        assert ours.full_name == theirs.full_name
        for field in ours.fields:
            assert facts(field) == facts(theirs.fields_by_name[field.name])
            if field.message_type:
                compare(field.message_type, theirs.fields_by_name[field.name].message_type)

    service = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]
    methods = pool.FindServiceByName(service.full_name).methods
    assert len(methods) == 16
    for ours in methods:
        compare(ours.input_type, service.methods_by_name[ours.name].input_type)
        compare(ours.output_type, service.methods_by_name[ours.name].output_type)


def test_examples_in_the_documentation(start_daemon):
    daemon = wait_until_ready(start_daemon("--models", ROOT / "demo/digits.onnx", http=True))
    page = (ROOT / "docs/developing/grpc.md").read_text().replace("127.0.0.1:8000", address(daemon))
    environment = {**os.environ, "PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
    python, *others = re.findall(r"(?s)```python\n(.*?)```", page)
    assert run(sys.executable, "-c", "\n".join([python, *others]), cwd=ROOT).split() == ["7"]
    (commands,) = re.findall(r"(?s)```sh\n(grpcurl.*?)```", page)
    assert "SERVING" in run("bash", "-ec", commands, env=environment)
