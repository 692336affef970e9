"""The manifests, against a kube-apiserver that this module starts on loopback. No pod ever runs."""

import json
import os
import re
import secrets
import subprocess
from pathlib import Path

import kserve.models
import kubernetes.client
import pytest

from support.daemon_process import free_port
from support.manifests import KSERVE, PLAIN, SIDECAR, objects, pod_spec

PROGRAMS = Path(os.environ["INFERD_CACHE"]) / "venv-kubernetes/bin"


@pytest.fixture(scope="module")
def kubectl(start_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    port, token = free_port(), secrets.token_hex()
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    key = folder / "account.key"
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    (folder / "tokens").write_text(f"{token},test,1,system:masters\n")
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": f"{folder}/apiserver.crt"}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))

    def run(*arguments, document=None):
        command = [PROGRAMS / "kubectl", f"--kubeconfig={folder}/kubeconfig", f"--cache-dir={folder}/cache"]
        return subprocess.run(
            [*command, *arguments], input=json.dumps(document), capture_output=True, text=True, timeout=60
        )

    etcd = {
        "data-dir": folder / "etcd",
        "listen-client-urls": store,
        "advertise-client-urls": store,
        "listen-peer-urls": peer,
        "initial-advertise-peer-urls": peer,
        "initial-cluster": f"default={peer}",
    }
    api_server = {
        "etcd-servers": store,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "endpoint-reconciler-type": "none",
        "cert-dir": folder,
        "token-auth-file": folder / "tokens",
        "authorization-mode": "RBAC",
        "service-account-issuer": "test",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        # No controller runs that would make a namespace's default account.
        "disable-admission-plugins": "ServiceAccount",
    }
    start_server(
        [PROGRAMS / "etcd", *(f"--{flag}={value}" for flag, value in etcd.items())], etcd["data-dir"].exists
    )
    start_server(
        [PROGRAMS / "kube-apiserver", *(f"--{flag}={value}" for flag, value in api_server.items())],
        lambda: run("get", "--raw=/readyz").returncode == 0,
    )
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "strict", "labels": labels}}
    assert run("create", "--filename=-", document=namespace).returncode == 0
    return run


def complaints(kubectl, source, namespace="strict"):
    """The errors and warnings over a file or an object."""
    is_file = isinstance(source, Path)
    arguments = ["--validate=strict", "--dry-run=server", f"--filename={source if is_file else '-'}"]
    result = kubectl("create", f"--namespace={namespace}", *arguments, document=None if is_file else source)
    assert result.stderr or (result.returncode == 0 and "created" in result.stdout)
    return result.stderr


def pod_of(kind):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": pod_spec(kind)}


def test_the_manifests_are_accepted_without_a_warning(kubectl):
    assert complaints(kubectl, PLAIN) == ""
    assert complaints(kubectl, SIDECAR, "default") == ""


@pytest.mark.parametrize("kind", ["Deployment", "ServingRuntime"])
def test_the_pods_meet_the_restricted_security_standard(kubectl, kind):
    assert complaints(kubectl, pod_of(kind)) == ""


def test_the_server_refuses_mistakes(kubectl):
    pod = pod_of("Deployment")
    container = pod["spec"]["containers"][0]
    del container["securityContext"]
    assert "violates PodSecurity" in complaints(kubectl, pod)
    container["readynessProbe"] = container.pop("readinessProbe")
    assert "unknown field" in complaints(kubectl, pod)


def unknown_fields(value, type_name):
    """By the classes that KServe generates from its schema."""
    if inner := re.fullmatch(r"list\[(.*)\]", type_name):
        return [field for item in value for field in unknown_fields(item, inner[1])]
    model = getattr(kserve.models, type_name, None) or getattr(kubernetes.client, type_name, None)
    if not model:
        return []
    types = {key: model.openapi_types[name] for name, key in model.attribute_map.items()}
    return [
        field
        for key in value
        for field in (unknown_fields(value[key], types[key]) if key in types else [key])
    ]


def test_kserve_knows_each_field_of_the_runtime():
    runtime = objects()["ServingRuntime"]
    assert unknown_fields(runtime, "V1alpha1ServingRuntime") == []
    runtime["spec"]["supportedModelFormats"][0]["autoselect"] = True
    assert unknown_fields(runtime, "V1alpha1ServingRuntime") == ["autoselect"]


@pytest.mark.skipif("KSERVE_CRD" not in os.environ, reason="no package holds KServe's CRD: set KSERVE_CRD")
def test_kserves_own_definition_accepts_the_runtime(kubectl):
    definition = f"--filename={os.environ['KSERVE_CRD']}"
    assert kubectl("apply", "--server-side", definition).returncode == 0
    assert kubectl("wait", "--for=condition=Established", definition).returncode == 0
    assert complaints(kubectl, KSERVE) == ""
    runtime = objects()["ServingRuntime"]
    runtime["spec"]["protocolVersion"] = "v2"
    assert "unknown field" in complaints(kubectl, runtime)
