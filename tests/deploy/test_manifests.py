"""The daemon under the manifests' own arguments and probes. tests/deploy/live has the API server's verdict."""

import signal

import pytest

from support.daemon_process import free_port
from support.manifests import objects, pod_spec
from support.small_models import save, scale
from support.web import call, factor_of

MODEL_FILES = {"Deployment": "iris.onnx", "ServingRuntime": "model.onnx"}
DEFAULT_GRACE_S = 30


def flags_of(container):
    return dict(argument.partition("=")[::2] for argument in container["args"])


def port_number(container, port):
    return {each["name"]: each["containerPort"] for each in container.get("ports", [])}.get(port, port)


class Pod:
    """Only the places differ: the folders are the test's, and the port is a free one on loopback."""

    def __init__(self, start_daemon, kind, models):
        (self.container,) = pod_spec(kind)["containers"]
        flags = flags_of(self.container)
        self.port = int(flags["--http"].removeprefix(":"))
        port = free_port()
        moved = {"--models": models, "--http": f"127.0.0.1:{port}"}
        del flags["--socket"]
        self.daemon = start_daemon(
            *(f"{flag}={moved.get(flag, value)}" if value else flag for flag, value in flags.items())
        )
        self.daemon.http_port = port
        self.daemon.wait_for_log("ready after")

    def passes(self, probe):
        request = self.container[probe]["httpGet"]
        assert port_number(self.container, request["port"]) == self.port
        return call(self.daemon, request["path"]).status == 200


@pytest.mark.parametrize("kind", MODEL_FILES)
def test_a_pod_serves_and_on_sigterm_leaves_the_service_first(start_daemon, tmp_path, kind):
    save(scale(), tmp_path / MODEL_FILES[kind])
    pod = Pod(start_daemon, kind, tmp_path)
    assert pod.passes("readinessProbe") and pod.passes("livenessProbe")
    assert factor_of(pod.daemon, "iris") == 2
    pod.daemon.process.send_signal(signal.SIGTERM)
    pod.daemon.wait_for_log("stopping in")
    assert not pod.passes("readinessProbe") and pod.passes("livenessProbe")
    assert factor_of(pod.daemon, "iris") == 2


@pytest.mark.parametrize("kind", MODEL_FILES)
def test_a_pod_whose_model_has_failed_gets_no_traffic_and_no_restart(start_daemon, tmp_path, kind):
    (tmp_path / MODEL_FILES[kind]).write_text("junk")
    pod = Pod(start_daemon, kind, tmp_path)
    assert not pod.passes("readinessProbe") and pod.passes("livenessProbe")
    pod.daemon.kill()


@pytest.mark.parametrize("kind", MODEL_FILES)
def test_a_pod_has_time_to_drain(kind):
    spec = pod_spec(kind)
    flags = flags_of(spec["containers"][0])
    drain_s = int(flags["--drain-delay"]) + int(flags["--drain-timeout"])
    assert drain_s < spec.get("terminationGracePeriodSeconds", DEFAULT_GRACE_S)


def test_the_objects_refer_to_each_other():
    """An API server accepts a selector that matches nothing."""
    found = objects()
    template = found["Deployment"]["spec"]["template"]
    (container,) = template["spec"]["containers"]
    flags = flags_of(container)
    service = found["Service"]["spec"]
    budget = found["PodDisruptionBudget"]["spec"]
    assert service["selector"] == budget["selector"]["matchLabels"] == template["metadata"]["labels"]
    assert {f":{port_number(container, port['targetPort'])}" for port in service["ports"]} == {
        flags["--http"]
    }
    assert f":{template['metadata']['annotations']['prometheus.io/port']}" == flags["--http"]
    target = found["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]
    assert found[target["kind"]]["metadata"]["name"] == target["name"]
    mounts = {mount["mountPath"]: mount.get("readOnly", False) for mount in container["volumeMounts"]}
    assert mounts == {flags["--models"]: True, flags["--socket"].rpartition("/")[0]: False}
