"""Layouts, config.pbtxt, watching and swapping. Each model multiplies by a factor that tells it apart."""

import json
import random
import select
import shutil
import signal
import time

import numpy as np
import pytest

from support.observe import refused
from support.small_models import counter, identity, save, scale
from support.web import Wire, call, factor_of, message, repeating, samples, tensor, wait_until_ready


@pytest.fixture
def root(tmp_path):
    path = tmp_path / "my modèles"
    path.mkdir()
    return path


@pytest.fixture
def serve(start_daemon, root, tmp_path):
    def start(*flags, **config):
        (tmp_path / "config.json").write_text(json.dumps(config))
        return wait_until_ready(start_daemon("--models", root, "--config", tmp_path / "config.json", *flags))

    return start


def put(path, factor, config=None, **options):
    """`path` is the file. A config goes in the folder above the version's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if config is not None:
        (path.parents[1] / "config.pbtxt").write_text(config)
    return save(scale(factor), path, **options)


def index(daemon):
    return {
        (each["name"], int(each["version"])): each for each in call(daemon, "/v2/repository/index", b"").json
    }


def wait_for_factor(daemon, model, factor):
    daemon.wait_until(lambda: factor_of(daemon, model) == factor, f"{model} multiplying by {factor}")


def wait_for_reason(daemon, model, version=1):
    daemon.wait_until(lambda: "reason" in index(daemon).get((model, version), {}), f"the failure of {model}")
    return index(daemon)[model, version]["reason"]


def is_loaded(daemon, model):
    return samples(daemon)[f'inferd_model_loaded{{model="{model}",version="1"}}'] == 1


def test_layouts(root, serve):
    paths = [
        "a.onnx",
        "b.ONNX",
        "c/model.onnx",
        "d/onnx/model.onnx",
        "e/7/model.onnx",
        "f/1/model.onnx/model.onnx",
    ]
    for factor, path in enumerate(paths):
        put(root / path, factor)
    put(root / "g/1/other.onnx", 6, 'default_model_filename: "other.onnx"', external="weights.bin")
    for ignored in (".hidden.onnx", "e/08/model.onnx", "e/old/model.onnx", "h.onnx.tmp"):
        put(root / ignored, 9)
    daemon = serve()
    assert {name: factor_of(daemon, name) for name, _ in index(daemon)} == dict(zip("abcdefg", range(7)))


@pytest.mark.parametrize(
    ("policy", "versions"),
    [
        ("", [10]),
        ("version_policy { latest { num_versions: 2 } }", [2, 10]),
        ("version_policy: { all: {} }", [1, 2, 10]),
        ("version_policy: { specific: { versions: [1, 2] } }", [1, 2]),
    ],
)
def test_version_policy(root, serve, policy, versions):
    for version in (1, 2, 10):
        put(root / f"m/{version}/model.onnx", version, policy)
    daemon = serve()
    assert [each for each in (1, 2, 10) if factor_of(daemon, f"m/versions/{each}") == each] == versions
    assert factor_of(daemon, "m") == versions[-1]


def test_reshape(root, serve):
    tensors = 'input { name: "x" dims: [2, 2] reshape { shape: 4 } }'
    tensors += ' output { name: "y" dims: [4, 1] reshape { shape: 4 } }'
    put(root / "m/1/model.onnx", 3, f"max_batch_size: 4 {tensors}")
    daemon = serve()
    assert call(daemon, "/v2/models/m").json["inputs"][0]["shape"] == [-1, 2, 2]
    reply = call(daemon, "/v2/models/m/infer", {"inputs": [tensor("x", np.ones((3, 2, 2)))]})
    assert (reply.json["outputs"][0]["shape"], reply.data) == ([3, 4, 1], [3] * 12)
    assert call(daemon, "/v2/models/m/infer", {"inputs": [tensor("x", np.ones((3, 4)))]}).fails(
        400, "a batch of [2, 2]"
    )


def test_a_scalar_is_configured_as_one_element(root, serve):
    config = 'input { name: "trips" dims: 1 } output { name: "count" dims: 1 }'
    save(counter(), put(root / "m/1/model.onnx", 0, config))
    reply = call(serve(), "/v2/models/m/infer", {"inputs": [tensor("trips", [4], np.int64)]})
    assert (reply.json["outputs"][0]["shape"], reply.data) == ([1], [4])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_files_as_editors_save_them(root, serve, encoding):
    put(root / "m/1/model.onnx", 1)
    config = '# A comment\r\n\r\noutput [{ name: "y" label_filename: "l.txt" }]\r\n'
    (root / "m/config.pbtxt").write_bytes(config.encode(encoding))
    (root / "m/l.txt").write_bytes("zéro\r\n\r\nun\r\n".encode(encoding))
    request = {
        "inputs": [tensor("x", [[2, 1]])],
        "outputs": [{"name": "y", "parameters": {"classification": 2}}],
    }
    assert call(serve(), "/v2/models/m/infer", request).data == ["2.000000:0:zéro", "1.000000:1:un"]


def test_settings_that_do_not_apply_warn_once(root, serve):
    put(root / "m/1/model.onnx", 2, "instance_group [{ count: 2 kind: KIND_GPU }] dynamic_batching {}")
    daemon = serve()
    put(root / "later.onnx", 3)
    wait_for_factor(daemon, "later", 3)
    assert factor_of(daemon, "m") == 2
    assert daemon.log().count("instance_group") == 1


def test_one_bad_model_never_stops_the_others(root, serve):
    configs = {
        "sequence_batching": "sequence_batching {}",
        "only ONNX": 'backend: "python"',
        "line 2, column": 'name: "x"\ninput [ {',
        "outside the model's folder": 'default_model_filename: "../../good.onnx"',
        "TYPE_INT32": 'input { name: "x" data_type: TYPE_INT32 }',
        "absent.txt": 'output { name: "y" label_filename: "absent.txt" }',
    }
    for number, config in enumerate(configs.values()):
        put(root / f"bad{number}/1/model.onnx", 1, config)
    (root / "junk.onnx").write_text("junk")
    put(root / "good.onnx", 2)
    daemon = serve()
    assert factor_of(daemon, "good") == 2
    for number, fragment in enumerate(configs):
        assert fragment in index(daemon)[f"bad{number}", 1]["reason"]
    assert call(daemon, "/v2/models/junk").fails(503, "failed to load")
    assert [each["name"] for each in call(daemon, "/v2/repository/index", {"ready": True}).json] == ["good"]


def test_new_changed_and_removed_files_are_noticed(root, serve):
    daemon = serve()
    put(root / "m/1/model.onnx", 1)
    wait_for_factor(daemon, "m", 1)
    put(root / "m/1/model.onnx", 2)
    wait_for_factor(daemon, "m", 2)
    put(root / "m/2/model.onnx", 3, external="weights.bin")
    wait_for_factor(daemon, "m", 3)
    (root / "m/2/weights.bin").write_bytes(np.float32(4).tobytes())
    (root / "m/2/model.onnx").touch()
    wait_for_factor(daemon, "m", 4)
    shutil.rmtree(root / "m/2")
    wait_for_factor(daemon, "m", 2)
    shutil.rmtree(root / "m")
    daemon.wait_until(lambda: not index(daemon), "the removal")


def test_external_data_may_arrive_late(tmp_path, start_daemon):
    path = put(tmp_path / "m.onnx", 2, external="weights.bin")
    (tmp_path / "weights.bin").rename(tmp_path / "elsewhere")
    daemon = start_daemon("--models", path)
    assert "weights.bin" in wait_for_reason(daemon, "m")
    (tmp_path / "elsewhere").rename(tmp_path / "weights.bin")
    wait_for_factor(daemon, "m", 2)


def test_a_switched_link_is_noticed(tmp_path, start_daemon):
    for release in (1, 2):
        put(tmp_path / f"release{release}/m.onnx", release)
        (tmp_path / f"link{release}").symlink_to(f"release{release}")
    daemon = start_daemon("--models", tmp_path / "link1")
    wait_for_factor(daemon, "m", 1)
    (tmp_path / "link2").rename(tmp_path / "link1")
    wait_for_factor(daemon, "m", 2)


def test_sighup_rescans_without_watching(root, serve):
    daemon = serve("--no-watch")
    put(root / "m.onnx", 2)
    daemon.process.send_signal(signal.SIGHUP)
    wait_for_factor(daemon, "m", 2)


def test_a_half_copied_file_leaves_the_old_one_serving(root, serve):
    path = put(root / "m.onnx", 2)
    daemon = serve()
    whole = scale(3).SerializeToString()
    path.write_bytes(whole[: len(whole) // 2])
    reason = wait_for_reason(daemon, "m")
    assert factor_of(daemon, "m") == 2
    assert reason in daemon.ctl("list").stdout
    path.write_bytes(whole)
    wait_for_factor(daemon, "m", 3)
    assert "reason" not in index(daemon)["m", 1]


def test_a_broken_version_or_config_leaves_the_old_one_serving(root, serve):
    put(root / "m/1/model.onnx", 1)
    put(root / "n/1/model.onnx", 1)
    daemon = serve()
    put(root / "m/2/model.onnx", 2).write_text("junk")
    (root / "n/config.pbtxt").write_text("input {")
    wait_for_reason(daemon, "m", 2)
    wait_for_reason(daemon, "n")
    for each in (daemon, serve()):
        assert factor_of(each, "m") == 1
    assert factor_of(daemon, "n") == 1


def test_replacing_a_model_under_load_fails_no_request(root, serve, tmp_path):
    def by_rename(factor):
        put(tmp_path / "next.onnx", factor).rename(root / "m/1/model.onnx")

    def by_overwriting(factor):
        put(root / "m/1/model.onnx", factor)

    def by_removing_first(factor):
        (root / "m/1/model.onnx").unlink()
        by_overwriting(factor)

    def by_new_version(factor):
        put(root / f"m/{factor}/model.onnx", factor)

    def native():
        with daemon.client() as client:
            return float(client.infer("m", {"x": np.ones((1, 1), np.float32)})["y"][0, 0])

    by_overwriting(0)
    daemon = serve()
    ways = [by_rename, by_overwriting, by_removing_first] * 5 + [by_new_version] * 5
    with repeating(lambda: factor_of(daemon, "m"), 2) as over_http, repeating(native, 2) as natively:
        for factor, replace in enumerate(ways, 1):
            replace(factor)
            daemon.wait_until(lambda factor=factor: factor in over_http[-2:], f"replacement {factor}")
    assert natively
    assert set(range(1, 21)) <= {*over_http, *natively} <= set(range(21))


def test_loading_on_first_use_and_unloading_when_idle(root, serve):
    put(root / "rare.onnx", 2)
    put(root / "usual.onnx", 3)
    daemon = serve(model_settings={"rare": {"lazy": True, "idle_unload": "200ms"}})
    assert not is_loaded(daemon, "rare")
    assert call(daemon, "/v2/models/rare/ready").status == 200
    assert daemon.ctl("ready", "rare").returncode == 0
    for factor in (2, 4):
        assert factor_of(daemon, "rare") == factor
        daemon.wait_until(lambda: not is_loaded(daemon, "rare"), "the unload")
        put(root / "rare.onnx", 4)
    assert is_loaded(daemon, "usual")


def test_an_unloaded_model_stays_unloaded(root, serve):
    put(root / "m.onnx", 2)
    daemon = serve()
    assert daemon.ctl("unload", "m").returncode == 0
    put(root / "m.onnx", 3)
    put(root / "later.onnx", 1)
    wait_for_factor(daemon, "later", 1)
    assert call(daemon, "/v2/models/m").fails(404, "unloaded")
    with daemon.client() as client, refused("not_found", '"m"', "unloaded"):
        client.infer("m", {"x": np.ones((1, 1), np.float32)})
    assert daemon.ctl("load", "m").returncode == 0
    assert factor_of(daemon, "m") == 3


def test_a_request_that_waits_for_a_broken_version_gets_the_one_before(root, serve):
    for name in ("native", "web"):
        put(root / name / "1/model.onnx", 2)
        put(root / name / "2/model.onnx", 3).write_bytes(b"broken")
    daemon = serve("--lazy")
    with daemon.client() as client:
        assert client.infer("native", {"x": np.ones((1, 1), np.float32)})["y"] == 2
    assert factor_of(daemon, "web") == 2


def test_warm_up_makes_the_plans(root, serve):
    put(root / "m.onnx", 2)
    save(identity(), root / "other.onnx")
    daemon = serve(
        model_settings={"m": {"warmup": [{"x": "2x7"}, {"x": [3, 5]}]}, "other": {"warmup": {"z": "1"}}}
    )
    daemon.wait_for_log('model "other": warm-up 1 failed')

    def plan_misses(shape):
        series = 'inferd_cache_misses_total{cache="plans"}'
        before = samples(daemon)[series]
        assert call(daemon, "/v2/models/m/infer", {"inputs": [tensor("x", np.ones(shape))]}).status == 200
        return samples(daemon)[series] - before

    assert [plan_misses(shape) > 0 for shape in [(2, 7), (3, 5), (4, 4)]] == [False, False, True]


def test_a_replacement_is_warmed_at_the_last_shape(root, serve):
    request = {"inputs": [tensor("x", np.ones((2, 7)))]}
    put(root / "m.onnx", 2)
    daemon = serve()
    call(daemon, "/v2/models/m/infer", request)
    put(root / "m.onnx", 3)
    daemon.wait_for_log('replaced model "m"')
    before = samples(daemon)['inferd_cache_misses_total{cache="plans"}']
    assert call(daemon, "/v2/models/m/infer", request).data[0] == 3
    assert samples(daemon)['inferd_cache_misses_total{cache="plans"}'] == before


@pytest.mark.parametrize(("model", "parameters"), [("urgent", {}), ("usual", {"priority": 1})])
def test_a_model_or_a_request_sets_the_priority(root, serve, model, parameters):
    for name in ("urgent", "usual"):
        save(counter(), root / f"{name}.onnx")
    daemon = serve("--threads=1", model_settings={"urgent": {"priority": 1}})

    def count(trips, **members):
        return {"inputs": [tensor("trips", trips, np.int64)], **members}

    with Wire(daemon) as shorter, Wire(daemon) as longer:
        longer.send(message(f"/v2/models/{model}/infer", count(400_000, parameters=parameters)))
        shorter.send(message("/v2/models/usual/infer", count(200_000)))
        assert longer.socket in select.select([shorter.socket, longer.socket], [], [], 60)[0]
        assert shorter.reply().data == [200_000]


def test_a_model_sets_its_precision(root, serve):
    put(root / "m.onnx", 2)
    daemon = serve(model_settings={"m": {"precision": "bf16"}})
    with daemon.client() as client:
        assert client.info("m")["precision"] == "bf16" or 'model "m" runs in f32' in daemon.log()


@pytest.mark.parametrize("settings", [{}, {"lazy": True, "idle_unload": "5ms"}], ids=["eager", "lazy"])
def test_any_run_of_changes_ends_with_the_files_being_served(root, serve, settings):
    seed = random.randrange(2**32)
    print("seed", seed)
    draw = random.Random(seed)

    def folder():
        return root / f"m/{draw.randint(1, 3)}"

    def cut(path):
        if path.exists():
            path.write_bytes(path.read_bytes()[: draw.randrange(60)])

    changes = [
        lambda: put(folder() / "model.onnx", 1),
        lambda: put(folder() / "model.onnx", 1, external="weights"),
        lambda: put(folder() / "model.onnx", 1, draw.choice(["", "{", "version_policy { all {} }"])),
        lambda: cut(folder() / draw.choice(["model.onnx", "weights"])),
        lambda: shutil.rmtree(draw.choice([folder(), root / "m"]), ignore_errors=True),
        lambda: daemon.process.send_signal(signal.SIGHUP),
        lambda: call(daemon, "/v2/repository/models/m/load", b""),
        lambda: [call(daemon, f"/v2/repository/models/m/{each}", b"") for each in ("unload", "load")],
    ]
    daemon = serve(**settings)
    with repeating(lambda: (factor_of(daemon, "m"), time.sleep(0.003))[0], 2) as answers:
        for _ in range(100):
            draw.choice(changes)()
            time.sleep(draw.choice([0, 0, 0.002, 0.06]))
    assert set(answers) <= {1, None}

    shutil.rmtree(root / "m", ignore_errors=True)
    put(root / "m/2/model.onnx", 7)
    wait_for_factor(daemon, "m", 7)
    daemon.wait_until(lambda: list(index(daemon)) == [("m", 2)], "the other versions' removal")
