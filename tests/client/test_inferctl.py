"""inferctl, against the real daemon."""

import io
import json
import re
import subprocess

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import helper

import inferd
from support import small_models
from support.graphs import Graph, loaded, run
from support.small_models import port

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def ctl(daemon, tmp_path):
    """Runs a command in the test's folder, checks its exit status, and gives what it printed."""

    def run(*arguments, status=0, **options):
        done = daemon.ctl(*arguments, cwd=tmp_path, **options)
        assert done.returncode == status, done.stderr
        assert status == 0 or done.stderr.startswith("inferctl: ")
        return json.loads(done.stdout) if "--json" in arguments else done.stdout + done.stderr

    np.save(tmp_path / "x.npy", X)
    return run


def test_a_models_life(ctl, tmp_path):
    small_models.save(small_models.scale([1, 2, 3]), tmp_path / "a b.onnx", "weights.bin")
    assert 'loaded "mine"' in ctl("load", "mine", "a b.onnx")
    assert ["mine", "1", "ready"] in [line.split()[:3] for line in ctl("list").splitlines()]
    assert "mine" in [model["name"] for model in ctl("list", "--json")]
    assert "x  float32  [rows, columns]" in ctl("info", "mine")
    assert ctl("ready", "mine", "--json") == {"ready": True}
    assert ctl("run", "mine", "x=x.npy") == "y  float32  [2, 3]  0.0 2.0 6.0 3.0 8.0 15.0\n"
    assert ctl("load", "mine", "a b.onnx", "--optimize=none", "--json")["optimize"] == "none"
    assert ctl("unload", "mine", "--json") == {"name": "mine", "state": "unloaded"}
    assert ctl("unload", "mine", "--json", status=1)["code"] == "not_found"
    assert "mine" in ctl("ready", "mine", status=1)


def test_stats_has_the_promised_counters(ctl):
    promised = {
        "code_cache": "entries bytes hits misses evictions",
        "weights_cache": "entries bytes hits misses",
        "buffers": "live live_bytes allocations copied_bytes",
        "threads": "budget source",
    }
    stats, printed = ctl("stats", "--json"), ctl("stats")
    for group, keys in promised.items():
        line = re.search(rf"^{group} .*(\n .*)*", printed, re.M)[0]
        assert all(key in stats[group] and key in line for key in keys.split())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "give a command"),
        (["lst"], 'did you mean "list"'),
        (["list", "--sokcet", "x"], 'did you mean "--socket"'),
        (["list", "--sock", "x"], 'did you mean "--socket"'),
        (["list", "--help=x"], "takes no value"),
        (["list", "--", "--socket"], 'unexpected argument "--socket"'),
        (["list", "extra"], '"extra"'),
        (["info"], "MODEL"),
        (["ready", "--wait"], "needs a value"),
        (["ready", "--wait", "soon"], '"soon"'),
        (["load", "m", "m.onnx", "--precision", "f64"], "f32|bf16"),
        (["run", "double", "x.npy", "--priority", "0"], "1 to 9"),
        (["run", "pair", "x.npy"], "NAME=x.npy"),
        (["run", "pair", "a=x.npy", "a=x.npy"], "twice"),
        (["explain", "double", "--shape", "x=2by3"], "1x128"),
    ],
)
def test_wrong_usage_exits_with_2(ctl, arguments, words):
    assert words in ctl(*arguments, status=2)
    assert words in ctl("--json", *arguments, status=2)["error"]


def test_each_command_has_help(ctl):
    listing = ctl("--help").partition("Commands:\n")[2].partition("\n\n")[0]
    commands = [line.split()[0] for line in listing.splitlines()]
    assert {"list", "info", "load", "unload", "stats", "ready", "run", "check", "explain"} <= set(commands)
    for command in commands:
        assert ctl(command, "--help").startswith(f"Usage: inferctl {command} ")


def test_without_a_daemon_it_says_how_to_start_one(ctl):
    assert "Start it with" in ctl("list", "--socket", "absent", status=1)
    assert ctl("ready", "--wait=50ms", "--socket=absent", "--json", status=1)["code"] == "unavailable"


def test_ready_waits_for_a_daemon_to_come(service):
    service.daemon.kill()
    command = [
        service.daemon.build / "inferctl",
        "ready",
        "pair",
        "--wait",
        "120",
        "--socket",
        service.socket,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as waiting:
        service.start()
        assert (waiting.stdout.read(), waiting.wait()) == (b"ready\n", 0)


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", ">i2", "u2", "i4", ">u4", ">i8", "u8", ">f2", ">f4", ">f8"]
)
def test_npy_files_are_read_and_written_as_numpy_does(ctl, client, tmp_path, dtype):
    block = (np.arange(-30, 30).reshape(3, 4, 5) * 3).astype(dtype)
    native = block.dtype.newbyteorder("=")
    cases = [(np.asfortranarray(block), (1, 0)), (block[0, 0], (2, 0)), (block[0, 0, 1, ...], (3, 0))]
    with loaded(client, small_models.identity(native)) as name:
        for array, version in [*cases, (block[:, :0], None)]:
            with (tmp_path / "in=put.npy").open("wb") as file:
                np.lib.format.write_array(file, array, version)
            ctl("run", name, "in=put.npy", "--out", "deep/er")
            assert_array_equal(np.load(tmp_path / "deep/er/y.npy"), array.astype(native), strict=True)
            (output,) = ctl("run", name, "x=in=put.npy", "--json")["outputs"]
            assert (output["shape"], output["data"]) == (list(array.shape), array.ravel().tolist())


def test_bfloat16_is_stored_as_ml_dtypes_does(ctl, client, tmp_path):
    np.save(tmp_path / "x.npy", X.astype(ml_dtypes.bfloat16))
    with loaded(client, small_models.identity(ml_dtypes.bfloat16)) as name:
        ctl("run", name, "x.npy", "--out", ".")
    assert_array_equal(np.load(tmp_path / "y.npy").view(ml_dtypes.bfloat16).astype(np.float32), X)


def test_run_reads_a_pipe_and_selects_outputs(daemon, ctl, tmp_path):
    np.save(piped := io.BytesIO(), 3 * X)
    arguments = ["run", "pair", "a=-", "b=x.npy", "--output", "difference", "--json"]
    done = daemon.ctl(*arguments, input=piped.getvalue(), text=False, cwd=tmp_path)
    assert [output["data"] for output in json.loads(done.stdout)["outputs"]] == [(2 * X).ravel().tolist()]


def test_run_names_what_is_wrong_with_an_input(ctl, tmp_path):
    np.savez(tmp_path / "many.npz", X)
    np.save(tmp_path / "objects.npy", np.array([None]))
    np.save(tmp_path / "records.npy", np.zeros(1, "f4,i4"))
    np.save(tmp_path / "complex.npy", X * 1j)
    np.save(tmp_path / "wide.npy", X.astype(float))
    (tmp_path / "short.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    for argument, words in {
        "a=many.npz": "zip archive",
        "a=objects.npy": "pickled",
        "a=records.npy": "structured",
        "a=complex.npy": '"<c8"',
        "a=short.npy": "24 bytes, and it has 23",
        "a=/dev/zero": "not a .npy file",
        "a=absent.npy": "No such file",
        "a=wide.npy": "float64",
        "aa=x.npy": 'did you mean "a"',
        "--out=.": "a=FILE.npy",
    }.items():
        message = ctl("run", "pair", "b=x.npy", argument, status=1)
        assert words in message and 'model "pair"' in message


def test_names_from_a_model_steer_neither_a_path_nor_the_terminal(ctl, client, tmp_path):
    with loaded(client, small_models.identity(outputs=["../up", "_./up", "\x1b[2J\n"])) as name:
        printed = (
            ctl("run", name, "x.npy", "--out", "out") + ctl("info", name) + ctl("explain", name, "x.npy")
        )
    assert "\x1b" not in printed
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "_._up-2.npy",
        "_._up.npy",
        "__2J_.npy",
    ]


def test_check_needs_no_daemon_and_lists_all_that_is_unsupported(ctl, folder, tmp_path):
    report = ctl("check", folder / "pair.onnx", "--socket=absent", "--json")
    assert (report["ok"], report["opset"], report["unsupported"]) == (True, 21, [])
    assert report["inputs"][0] == {"name": "a", "dtype": "float32", "shape": ["batch", "length"]}

    kinds = ["Wobble", "Relu", "Wobble", "Jiggle"]
    nodes = [helper.make_node(kind, [f"v{i}"], [f"v{i + 1}"]) for i, kind in enumerate(kinds)]
    small_models.save(small_models.model_of(nodes, [port("v0")], [port("v4")]), tmp_path / "odd.onnx")
    report = ctl("check", "odd.onnx", "--json", status=1)
    assert {each["operator"]: each["count"] for each in report["unsupported"]} == {"Wobble": 2, "Jiggle": 1}
    assert (report["ok"], report["code"]) == (False, "unsupported")
    assert "Wobble  2" in ctl("check", "odd.onnx", status=1)
    assert "x.npy" in ctl("check", "x.npy", status=1)


def test_check_shows_how_far_a_precision_moves_the_outputs(ctl, client, tmp_path):
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal((5, 64), np.float32), rng.standard_normal((64, 32), np.float32)
    graph = Graph()
    y = graph.node("MatMul", graph.input(x), weights)
    graph.output(y, graph.node("Greater", y, np.float32(0)))
    small_models.save(graph.typed_model(), tmp_path / "m.onnx")
    np.save(tmp_path / "rows.npy", x)
    (exact, signs), (rough, rough_signs) = (run(client, graph, precision=each) for each in ("f32", "int8"))
    cosines = (exact * rough).sum(1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(rough, axis=1)

    reals, flags = ctl("check", "m.onnx", "x0=rows.npy", "--precision=int8", "--json")["drift"]
    assert reals["largest_error"] == pytest.approx(np.abs(exact - rough).max(), rel=1e-3)
    assert (reals["mean_cosine"], reals["lowest_cosine"]) == pytest.approx((cosines.mean(), cosines.min()))
    assert (flags["changed"], flags["elements"]) == ((signs != rough_signs).sum(), 160)
    assert "made-up inputs" in ctl("check", "m.onnx", "--precision=int8")
    assert "need --precision" in ctl("check", "m.onnx", "rows.npy", status=2)
    assert "x0" in ctl("check", "m.onnx", "x.npy", "--precision=int8", status=1)


@pytest.fixture
def layer(client):
    """A model with something to fuse, and dimensions to keep in step."""
    model = small_models.model_of(
        [
            helper.make_node("MatMul", ["x", "weights"], ["product"], "multiply"),
            helper.make_node("Add", ["product", "bias"], ["biased"], "shift"),
            helper.make_node("ReduceSum", ["mask"], ["total"], "count"),
        ],
        [port("x", shape=["batch", "length", 64]), port("mask", np.int64, ["batch", "past + length"])],
        [port("biased"), port("total", np.int64)],
        weights=np.ones((64, 32), np.float32),
        bias=np.ones(32, np.float32),
    )
    client.load("fused", model.SerializeToString())
    client.load("plain", model.SerializeToString(), optimize="none")


def test_explain_shows_the_plan_for_given_shapes(ctl, layer):
    report = ctl("explain", "fused", "--shape", "x=2x5x64", "--json")
    assert [each["shape"] for each in report["inputs"]] == [[2, 5, 64], [2, 16 + 5]]
    (step,) = [step for step in report["steps"] if step["flops"] >= 2 * 10 * 64 * 32]
    assert {"multiply", "shift"} <= {step["node"], *step["fused"]} and step["shape"] == [2, 5, 32]
    assert step["implementation"] in ctl("explain", "fused", "--shape", "x=2x5x64")
    assert "--shape x=" in ctl("explain", "same", status=1)
    assert "[2, 5]" in ctl("explain", "fused", "--shape", "x=2x5", status=1)


def test_explain_profiles_and_writes_a_trace(ctl, layer, tmp_path):
    table = ctl("explain", "plain", "--profile", "--trace", "trace.json")
    assert "GFLOP/S" in table and "100.0%" in table
    events = [
        each for each in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if each["ph"] == "X"
    ]
    assert {"multiply", "shift", "count"} <= {event["args"]["node"] for event in events}
    assert all(event["dur"] > 0 for event in events)


@pytest.mark.parametrize("trips", [50, 40_000])
def test_a_profile_accounts_for_the_whole_run(ctl, client, tmp_path, trips):
    np.save(tmp_path / "trips.npy", np.int64(trips))
    with loaded(client, small_models.counter()) as name:
        report = ctl("explain", name, "trips.npy", "--json")
        np.save(tmp_path / "trips.npy", np.int64(50))
        table = ctl("explain", name, "trips.npy", "--profile").split("\n\n")[-2].splitlines()[1:]
    parts = [report[f"{part}_ns"] for part in ("steps", "between_steps", "tracing")]
    assert min(parts) > 0 and sum(parts) == report["compute_ns"]
    *listed, last = report["steps"]
    assert report["steps_ns"] == sum(step["duration_ns"] for step in report["steps"])
    assert (last["operator"] == "Unlisted") == (trips > 50)
    assert len(listed) + (int(last["node"].split()[0]) if trips > 50 else 1) >= trips
    *shares, whole = [float(re.search(r"([\d.]+)%", row)[1]) for row in table]
    assert sum(shares) == pytest.approx(whole, abs=0.5) and whole == 100


def test_list_shows_where_each_model_came_from(start_daemon, tmp_path):
    lazy, sent, opened = (small_models.save(small_models.scale(n), tmp_path / f"{n}.onnx") for n in (1, 2, 3))
    daemon = start_daemon("--models", lazy, "--lazy")
    daemon.ctl("load", "sent", sent, check=True)
    sources = (opened, small_models.scale(4).SerializeToString())
    sessions = [inferd.InferenceSession(source, socket=daemon.socket) for source in sources]
    listed = json.loads(daemon.ctl("list", "--json").stdout)
    assert [model["source"] for model in listed] == [str(lazy), str(sent), str(opened), "(bytes)"]
    assert [model["scope"] for model in listed].count("session") == len(sessions)
    assert str(opened) in daemon.ctl("list").stdout
    daemon.ctl("load", "1", sent, check=True)
    assert json.loads(daemon.ctl("info", "1", "--json").stdout)["source"] == str(sent)


def test_explain_dumps_graphs_that_can_be_compared(ctl, layer, tmp_path):
    ctl("explain", "fused", "--dump", "fused.txt")
    plain = ctl("explain", "plain", "--dump", "-")
    assert "MatMul" in plain and "Add" in plain
    assert len((tmp_path / "fused.txt").read_text().splitlines()) < len(plain.splitlines())


def test_a_full_disk_is_a_failure(daemon):
    with open("/dev/full", "w") as full:
        done = daemon.ctl("list", stdout=full, stderr=subprocess.PIPE, capture_output=False)
    assert done.returncode == 1 and "No space left" in done.stderr


@pytest.mark.parametrize(
    ("example", "arguments", "expected"),
    [
        ("infer", ["1.5", "2"], ["y: 3 4"]),
        ("pipeline", ["20000"], [f"request {i}: y starts with {2 * i}" for i in range(8)]),
    ],
)
def test_the_c_examples(daemon, example, arguments, expected):
    command = [daemon.build / "examples" / example, "double", "x", *arguments]
    printed = subprocess.check_output(command, env={"INFERD_SOCKET": daemon.socket}, text=True)
    assert sorted(printed.splitlines()) == expected
