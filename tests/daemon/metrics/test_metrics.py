import re
import subprocess

import numpy as np
import pytest

import inferd
from support.daemon_process import ROOT
from support.small_models import save, scale
from support.web import ONE, call, factor_of, samples, wait_until_ready

LABELS = 'model="m",version="1"'


@pytest.fixture(scope="module")
def daemon(start_module_daemon, tmp_path_factory):
    root = tmp_path_factory.mktemp("metered")
    save(scale(), root / "m.onnx")
    save(scale(), root / 'quote" back\\slash\nline.onnx')
    (root / "junk.onnx").write_text("junk")
    return wait_until_ready(start_module_daemon("--models", root, http=True))


@pytest.mark.parametrize("unix", [False, True])
def test_promtool_accepts_the_metrics(daemon, unix):
    factor_of(daemon, "m")
    text = call(daemon, "/metrics", unix=unix).body
    result = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    assert rb'model="quote\" back\\slash\nline"' in text


def test_requests_are_counted(daemon):
    before = samples(daemon)
    for body in (ONE, ONE, {"inputs": []}, b"{"):
        call(daemon, "/v2/models/m/infer", body)
    after = samples(daemon)
    expected = {
        f"inferd_requests_total{{{LABELS}}}": 4,
        f'inferd_request_errors_total{{{LABELS},code="invalid_argument"}}': 2,
        f"inferd_compute_duration_seconds_count{{{LABELS}}}": 2,
        f'inferd_queue_duration_seconds_bucket{{{LABELS},le="+Inf"}}': 2,
        f'inferd_batch_size_bucket{{{LABELS},le="1"}}': 2,
        'inferd_http_responses_total{status="400"}': 2,
    }
    assert {series: after[series] - before.get(series, 0) for series in expected} == expected
    assert after['inferd_model_load_failed{model="junk",version="1"}'] == 1


def test_clients_cannot_add_series(daemon):
    call(daemon, "/absent")
    before = samples(daemon).keys()
    for number in range(5):
        call(daemon, f"/v2/models/absent{number}/infer", ONE)
        call(daemon, f"/v2/models/m/versions/{number + 2}/infer", ONE)
    assert samples(daemon).keys() == before


def test_sessions_share_one_set_of_series_which_outlasts_them(daemon):
    before = samples(daemon)
    for factor in (3, 4):
        session = inferd.InferenceSession(scale(factor).SerializeToString(), socket=daemon.socket)
        session.run(None, {"x": np.ones((1, 1), np.float32)})
    del session
    after = samples(daemon)
    assert after.keys() == before.keys()
    for family in ("requests_total", "request_duration_seconds_count", "queue_duration_seconds_count"):
        series = f'inferd_{family}{{model="(sessions)",version=""}}'
        assert after[series] - before[series] == 2


def test_the_page_and_the_alerts_name_real_metrics(daemon):
    text = call(daemon, "/metrics").body.decode()
    page = (ROOT / "docs/operating/metrics.md").read_text()
    for family in re.findall(r"# TYPE inferd_(\w+)", text):
        assert f"`{family}`" in page
    for name in re.findall(r"inferd_\w+", (ROOT / "deploy/alerts.yml").read_text()):
        assert re.search(rf"^{name}\b", text, re.M)
    assert 'use="pooled"' in text


def test_promtool_accepts_the_alerts():
    subprocess.run(
        ["promtool", "check", "rules", ROOT / "deploy/alerts.yml"], check=True, capture_output=True
    )
