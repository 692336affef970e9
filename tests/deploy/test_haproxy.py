"""The shipped HAProxy configuration in front of two daemons, all on loopback."""

import re
import shutil
import socket
import ssl
import subprocess
import threading
from http.client import HTTPSConnection
from itertools import cycle

import numpy as np
import pytest
import tritonclient.grpc as triton
from onnx import helper

from support.daemon_process import ROOT, free_port
from support.grpc_calls import fails, inputs_of, streaming
from support.small_models import model_of, port, save
from support.web import JSON_LENGTH, binary_request, repeating, samples, wait_until_ready

HAPROXY = shutil.which("haproxy") or "/usr/sbin/haproxy"
IMAGE = np.ones((1, 3, 224, 224), np.float32)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("haproxy")
    save(
        model_of([helper.make_node("ReduceSum", ["x"], ["y"])], [port("x")], [port("y")]), folder / "sum.onnx"
    )
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout tls.pem.key -out tls.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


class Cluster:
    def __init__(self, files, daemons):
        self.daemons = daemons
        self.port = free_port()
        self._tls = ssl.create_default_context(cafile=files / "tls.pem")
        self._certificate = files / "tls.pem"
        self._local = threading.local()
        self._connections = []

        addresses = cycle(f"127.0.0.1:{daemon.http_port}" for daemon in daemons)
        text = (ROOT / "deploy/haproxy.cfg").read_text()
        text, servers = re.subn(
            r"(?m)^( +server \w+) \S+", lambda found: f"{found[1]} {next(addresses)}", text
        )
        text, binds = re.subn(
            r"bind \S+ ssl crt \S+", f"bind 127.0.0.1:{self.port} ssl crt {files}/tls.pem", text
        )
        assert (servers, binds) == (4, 1)
        (files / "haproxy.cfg").write_text(text)
        self._process = subprocess.Popen([HAPROXY, "-db", "-f", files / "haproxy.cfg"])

    def accepts(self):
        assert self._process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def post(self, path, body, headers):
        """On this thread's own connection, and without any retry."""
        if not hasattr(self._local, "connection"):
            self._local.connection = HTTPSConnection("127.0.0.1", self.port, context=self._tls, timeout=60)
            self._connections.append(self._local.connection)
        self._local.connection.request("POST", path, body, headers)
        reply = self._local.connection.getresponse()
        content = reply.read()
        return reply.status, content[int(reply.headers.get(JSON_LENGTH, 0)) :]

    def grpc_client(self):
        """Without any retry either."""
        options = {"root_certificates": self._certificate, "channel_args": [("grpc.enable_retries", 0)]}
        self._connections.append(triton.InferenceServerClient(f"127.0.0.1:{self.port}", ssl=True, **options))
        return self._connections[-1]

    def close(self):
        for connection in self._connections:
            connection.close()
        self._process.kill()
        self._process.wait()


@pytest.fixture
def start_cluster(start_daemon, files, request):
    def start(*flags):
        daemons = [start_daemon("--models", files / "sum.onnx", *flags, http=True) for _ in range(2)]
        cluster = Cluster(files, [wait_until_ready(daemon) for daemon in daemons])
        request.addfinalizer(cluster.close)
        daemons[0].wait_until(cluster.accepts, "HAProxy")
        return cluster

    return start


def wait_for_more(daemon, series, count):
    goal = samples(daemon).get(series, 0) + count
    daemon.wait_until(lambda: samples(daemon).get(series, 0) >= goal, f"more of {series}")


@pytest.mark.parametrize(
    ("ending", "flags"),
    [("stop", ["--drain-delay=1.5"]), ("stop", []), ("kill", [])],
    ids=["SIGTERM", "SIGTERM without a delay", "SIGKILL"],
)
def test_losing_a_daemon_fails_no_request(start_cluster, ending, flags):
    cluster = start_cluster(*flags)
    leaving, staying = cluster.daemons
    request = binary_request({"x": IMAGE}, parameters={"binary_data_output": True})
    client, inputs = cluster.grpc_client(), inputs_of(x=IMAGE)

    def wait_for_answers(daemon, count):
        for series in (
            'inferd_all_requests_total{outcome="success"}',
            'inferd_grpc_calls_total{status="OK"}',
        ):
            wait_for_more(daemon, series, count)

    with (
        repeating(lambda: cluster.post("/v2/models/sum/infer", *request), threads=6) as replies,
        repeating(lambda: client.infer("sum", inputs).as_numpy("y").item(), threads=6) as sums,
    ):
        wait_for_answers(leaving, 30)
        assert getattr(leaving, ending)() in (0, None)
        wait_for_answers(staying, 60)
    assert set(replies) == {(200, IMAGE.sum().tobytes())}
    assert set(sums) == {IMAGE.sum()}


def test_the_balancer_does_not_pass_loads(start_cluster):
    cluster = start_cluster("--http-admin")
    for path in ("/v2/repository/models/sum/unload", "//v2//repository/models/sum/unload"):
        assert cluster.post(path, b"", {})[0] == 403
    assert cluster.post("/v2/repository/index", b"", {})[0] == 200
    client = cluster.grpc_client()
    with fails("PERMISSION_DENIED"):
        client.unload_model("sum")
    assert client.get_model_repository_index().models[0].state == "READY"


def test_streams_and_errors_pass_the_balancer(start_cluster):
    client = start_cluster("--http-max-body=1M").grpc_client()
    with streaming(client) as replies:
        for value in (1, 2):
            client.async_stream_infer("sum", inputs_of(x=value * IMAGE))
            assert replies.get().as_numpy("y").item() == value * IMAGE.sum()
    with fails("NOT_FOUND", "absent"):
        client.infer("absent", inputs_of(x=IMAGE))
    with fails("RESOURCE_EXHAUSTED", "http_max_body"):
        client.infer("sum", inputs_of(x=np.tile(IMAGE, 8)))
