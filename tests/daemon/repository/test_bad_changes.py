"""A change that cannot work replaces nothing, and one model never hides another in silence."""

import json
import os
import signal

import numpy as np
import onnx
import pytest
from onnx import helper

import inferd
from support.small_models import model_of, port, save, scale
from support.text_models import parse
from support.web import call, factor_of, samples, tensor, wait_until_ready


def in_rows_of(width, factor, name="x", dtype=np.float32, shape=("rows", "columns")):
    """Declares what scale() does, but runs only on a multiple of `width` elements."""
    nodes = [helper.make_node("Reshape", [name, "to"], ["r"]), helper.make_node("Mul", ["r", "by"], ["y"])]
    return model_of(nodes, [port(name, dtype, shape)], [port("y", dtype)], to=[-1, width], by=dtype(factor))


class Site:
    def __init__(self, folder, start_daemon):
        self.folder, self.root, self.start_daemon = folder, folder / "models", start_daemon
        self.root.mkdir()

    def put(self, model, path):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        save(model, self.folder / "next").rename(self.root / path)

    def serve(self, **settings):
        config = self.folder / "config.json"
        config.write_text(json.dumps({"models": "models", "model_settings": {"m": settings}}))
        self.daemon = wait_until_ready(self.start_daemon("--config", config))
        return self.daemon

    def infer(self, width):
        return call(self.daemon, "/v2/models/m/infer", {"inputs": [tensor("x", np.ones((1, width)))]})

    def listed(self, key):
        return " ".join(each[key] for each in json.loads(self.daemon.ctl("list", "--json").stdout)).strip()

    def wait_for_refusal(self, fragment, version=1):
        self.daemon.wait_until(lambda: fragment in self.listed("reason"), "the refusal")
        self.daemon.wait_for_log(fragment)
        assert samples(self.daemon)[f'inferd_model_load_failed{{model="m",version="{version}"}}'] == 1

    def wait_for_factor(self, factor):
        self.daemon.wait_until(lambda: factor_of(self.daemon, "m") == factor, f"the factor {factor}")


@pytest.fixture
def site(tmp_path, start_daemon):
    return Site(tmp_path, start_daemon)


@pytest.mark.parametrize("version", [1, 2])
def test_a_failed_configured_warm_up_takes_nothing_over(site, version):
    site.put(scale(2), "m/1/model.onnx")
    site.serve(warmup=[{"x": "1x3"}, {"x": "1x4"}])
    site.put(in_rows_of(3, 5), f"m/{version}/model.onnx")
    site.wait_for_refusal("warm-up 2 failed", version)
    assert site.infer(3).data[0] == 2
    site.put(in_rows_of(1, 7), f"m/{version}/model.onnx")
    site.wait_for_factor(7)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(("older_width", "factor"), [(1, 2), (3, 5)], ids=["one passes", "none passes"])
def test_a_start_serves_the_newest_version_that_warms_up_else_the_newest(site, older_width, factor, lazy):
    site.put(in_rows_of(older_width, 2), "m/1/model.onnx")
    site.put(in_rows_of(3, 5), "m/2/model.onnx")
    site.serve(warmup={"x": "1x4"}, lazy=lazy)
    assert site.infer(3).data[0] == factor
    site.daemon.wait_for_log("warm-up 1 failed")


@pytest.mark.parametrize("version", [1, 2])
def test_a_version_must_run_what_its_predecessor_last_answered(site, version):
    site.put(in_rows_of(2, 2), "m/1/model.onnx")
    daemon = site.serve()
    assert [site.infer(width).status for width in (4, 1)] == [200, 400]
    site.put(in_rows_of(3, 5, shape=["renamed", None]), f"m/{version}/model.onnx")
    site.wait_for_refusal("a warm-up that its predecessor passes", version)
    assert samples(daemon)['inferd_requests_total{model="m",version="1"}'] == 2
    assert site.infer(6).data[0] == 2


def test_a_warm_up_that_the_predecessor_fails_too_holds_nothing_back(site):
    site.put(in_rows_of(2, 2), "m/1/model.onnx")
    daemon = site.serve()
    site.put(in_rows_of(2, 5), "m/2/model.onnx")
    daemon.wait_for_log('removed model "m" version 1')
    assert site.infer(2).data[0] == 5


@pytest.mark.parametrize("configured", [{}, {"warmup": {"x": "4"}}], ids=["inherited", "configured"])
@pytest.mark.parametrize(
    ("kind", "value", "to_numbers"),
    [
        ("int64[n]", np.int64([1, 2, 3, 4]), "Identity(x)"),
        ("float16[n]", np.float16([1, 2, 3, 4]), "Cast<to=7>(x)"),
        ("string[n]", np.array(list("1234"), object), "Cast<to=7>(x)"),
    ],
    ids=["integers", "floats", "strings"],
)
def test_a_model_that_rejects_zeros_is_judged_on_ones(site, kind, value, to_numbers, configured):
    def version(width, last):
        constants = f"<int64[2] to = {{-1, {width}}}, int64 k = {{12}}>"
        body = f"v = {to_numbers} r = Reshape(v, to) y = {last}"
        return parse(f"g ({kind} x) => (int64[a, b] y) {constants} {{ {body} }}", 17)

    site.put(version(1, "Mul(k, r)"), "m/1/model.onnx")
    daemon = site.serve(**configured)
    with inferd.Client(daemon.socket) as client:
        client.infer("m", {"x": value})
        site.put(version(2, "Div(k, r)"), "m/2/model.onnx")
        daemon.wait_for_log('removed model "m" version 1')
        assert client.infer("m", {"x": value})["y"].tolist() == [[12, 6], [4, 3]]
        site.put(version(3, "Div(k, r)"), "m/3/model.onnx")
        site.wait_for_refusal("warm-up", 3)


@pytest.mark.parametrize(
    ("kind", "to_tensor"),
    [
        ("seq(float[2])", "ConcatFromSequence<axis=0>(x)"),
        ("map(string, float)", 'ai.onnx.ml.DictVectorizer<string_vocabulary=["a", "b"]>(x)'),
    ],
    ids=["sequence", "map"],
)
def test_a_model_of_containers_is_warmed_up(site, kind, to_tensor):
    def version(width):
        head = '<ir_version: 10, opset_import: ["": 17, "ai.onnx.ml": 1]>'
        body = f"<int64[1] to = {{{width}}}> {{ v = {to_tensor} y = Reshape(v, to) }}"
        return onnx.parser.parse_model(f"{head} g ({kind} x) => (float[n] y) {body}")

    site.put(version(2), "m/1/model.onnx")
    site.serve()
    site.put(version(3), "m/2/model.onnx")
    site.wait_for_refusal("a warm-up that its predecessor passes", 2)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"name": "z"}, '"x" is gone; "z" is new, float32 [-1, -1]'),
        ({"dtype": np.int32}, '"x" was float32 [-1, -1], and is int32 [-1, -1]'),
        ({"shape": ["rows", 3]}, '"x" was float32 [-1, -1], and is float32 [-1, 3]'),
    ],
)
def test_a_version_with_other_inputs_takes_over(site, change, said):
    site.put(scale(2), "m/1/model.onnx")
    daemon = site.serve()
    assert site.infer(4).status == 200
    site.put(in_rows_of(3, 5, **change), "m/2/model.onnx")
    daemon.wait_for_log('removed model "m" version 1')
    assert said in daemon.log()


def release(site, used, weights):
    """Writes a model that multiplies by weights[used]. Returns a function that deploys one of its files."""
    multiply = helper.make_node("Mul", ["x", "ab"[used]], ["y"])
    constants = dict(zip("ab", np.float32(weights)))
    folder = site.folder / f"release-{used}-{weights[used]}"
    folder.mkdir()
    save(model_of([multiply], [port("x")], [port("y")], **constants), folder / "m.onnx", external="m.data")
    return lambda *names: [(folder / name).rename(site.root / name) for name in names]


@pytest.mark.parametrize(("first", "second"), [("m.onnx", "m.data"), ("m.data", "m.onnx")])
def test_a_model_is_not_paired_with_the_data_of_another_release(site, first, second):
    release(site, 0, [2, 100])("m.onnx", "m.data")
    daemon = site.serve()
    for used, weights, before in [(1, [100, 3], 2), (0, [4, 100], 3)]:
        deploy = release(site, used, weights)
        (site.root / second).chmod(0o640)
        deploy(first)
        site.wait_for_refusal(f'"{first}" is new, but "{second}" is not')
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log("reloaded")
        assert factor_of(daemon, "m") == before
        deploy(second)
        site.wait_for_factor(weights[used])


def test_retrained_weights_may_follow_an_identical_model_file(site):
    release(site, 0, [2, 100])("m.onnx", "m.data")
    daemon = site.serve()
    deploy = release(site, 0, [3, 100])
    deploy("m.onnx")
    daemon.wait_for_log('replaced model "m"')
    deploy("m.data")
    site.wait_for_factor(3)


@pytest.mark.parametrize("way", ["touch", "load"])
def test_one_file_can_be_updated_alone_on_purpose(site, way):
    release(site, 0, [2, 100])("m.onnx", "m.data")
    daemon = site.serve()
    release(site, 0, [3, 100])("m.data")
    if way == "touch":
        os.utime(site.root / "m.onnx")
    else:
        assert daemon.ctl("load", "m").returncode == 0
    site.wait_for_factor(3)


def test_a_load_that_hides_the_repositorys_model_says_so(site):
    said = "hides the model of this name under --models"
    site.put(scale(2), "m.onnx")
    daemon = site.serve()
    result = daemon.ctl("load", "m", save(in_rows_of(1, 5), site.folder / "mine.onnx"))
    assert result.returncode == 0
    assert said in result.stderr
    assert said in daemon.ctl("list").stdout
    daemon.wait_for_log(said)
    assert site.infer(1).data[0] == 5

    # The client's model is no predecessor: this one fails the run that it has just passed.
    site.put(in_rows_of(2, 3), "m.onnx")
    result = daemon.ctl("load", "m")
    assert (result.returncode, result.stderr, site.listed("warning")) == (0, "", "")
    assert site.infer(2).data[0] == 3


def test_a_model_that_arrives_under_a_clients_name_is_reported(site):
    daemon = site.serve()
    assert daemon.ctl("load", "m", save(scale(5), site.folder / "mine.onnx")).stderr == ""
    site.put(scale(2), "m.onnx")
    daemon.wait_for_log('model "m" hides')
    assert "hides" in site.listed("warning")
    (site.root / "m.onnx").unlink()
    daemon.wait_until(lambda: not site.listed("warning"), "the warning's end")
    assert factor_of(daemon, "m") == 5
