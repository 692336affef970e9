"""Each query of the Grafana dashboard, against a Prometheus that scrapes a daemon under load."""

import json
import math
import re
import time
from contextlib import suppress
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

import inferd
from support.daemon_process import ROOT, free_port
from support.small_models import save, scale
from support.web import ONE, call, repeating, wait_until_ready

DASHBOARD = json.loads((ROOT / "deploy/grafana-dashboard.json").read_text())
TARGETS = {
    f"{panel['title']} {target['refId']}": target
    for panel in DASHBOARD["panels"]
    for target in panel["targets"]
}
VARIABLES = {each["name"]: each for each in DASHBOARD["templating"]["list"] if each["type"] == "query"}


def with_all_selected(expression):
    for name, variable in VARIABLES.items():
        expression = expression.replace(f"${name}", variable["allValue"])
    return expression.replace("$__rate_interval", "1m")


@pytest.fixture(scope="module")
def query(start_server, start_module_daemon, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    daemon = wait_until_ready(start_module_daemon("--models", save(scale(), folder / "m.onnx"), http=True))
    session = inferd.InferenceSession(folder / "m.onnx", socket=daemon.socket)
    job = {"job_name": "inferd", "static_configs": [{"targets": [f"127.0.0.1:{daemon.http_port}"]}]}
    (folder / "config").write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"

    def ask(expression):
        url = f"http://{address}/api/v1/query?{urlencode({'query': with_all_selected(expression)})}"
        with build_opener(ProxyHandler({})).open(url, timeout=60) as reply:
            return json.load(reply)["data"]["result"]

    def has_scraped():
        with suppress(OSError):
            return ask("count_over_time(inferd_ready[1m]) >= 3")

    def load():
        call(daemon, "/v2/models/m/infer", ONE)
        call(daemon, "/v2/models/m/infer", {"inputs": []})
        session.run(None, {"x": np.ones((1, 1), np.float32)})
        time.sleep(0.005)

    flags = {
        "config.file": folder / "config",
        "storage.tsdb.path": folder / "data",
        "web.listen-address": address,
    }
    with repeating(load, threads=1):
        start_server(["prometheus", *(f"--{flag}={value}" for flag, value in flags.items())], has_scraped)
    return ask


@pytest.mark.parametrize("name", TARGETS)
def test_each_query_gives_numbers_with_the_labels_of_its_legend(query, name):
    series = query(TARGETS[name]["expr"])
    assert series
    for each in series:
        assert math.isfinite(float(each["value"][1]))
        assert set(re.findall(r"{{(\w+)}}", TARGETS[name].get("legendFormat", ""))) <= set(each["metric"])


@pytest.mark.parametrize("name", VARIABLES)
def test_each_variable_has_values(query, name):
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", VARIABLES[name]["query"]).groups()
    assert {label in each["metric"] for each in query(selector)} == {True}


def test_the_panels_show_the_load(query):
    assert {each["metric"]["model"] for each in query(TARGETS["Latency B"]["expr"])} == {"m", "(sessions)"}
    (failing,) = query(TARGETS["Requests that fail A"]["expr"])
    assert float(failing["value"][1]) == pytest.approx(1 / 3, abs=0.05)
