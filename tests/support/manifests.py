"""The shipped Kubernetes manifests, as data."""

from __future__ import annotations

from typing import Any

import yaml

from support.daemon_process import ROOT

PLAIN = ROOT / "deploy/kubernetes.yaml"
KSERVE = ROOT / "deploy/kserve-runtime.yaml"
SIDECAR = ROOT / "packaging/container/pod.yaml"


def objects() -> dict[str, Any]:
    """By kind, parsed afresh."""
    return {each["kind"]: each for path in (PLAIN, KSERVE) for each in yaml.safe_load_all(path.read_text())}


def pod_spec(kind: str) -> dict[str, Any]:
    """Of the pods that the Deployment or the ServingRuntime leads to. KServe calls its service "iris"."""
    spec = objects()[kind]["spec"]
    if kind == "Deployment":
        return dict(spec["template"]["spec"])
    (container,) = spec["containers"]
    container["args"] = [argument.replace("{{.Name}}", "iris") for argument in container["args"]]
    return {"containers": [container]}
