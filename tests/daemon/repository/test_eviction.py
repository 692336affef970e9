"""Models that load on demand give their memory up, the least recently used first."""

import numpy as np
import pytest

import inferd
from support.hub_models import HubModel, assert_near
from support.observe import refused
from support.text_models import parse
from support.web import repeating
from support.workloads import expander, sum_of_tables, tables

MIB = 2**20
X = {"x": np.zeros(1, np.int64)}
SIZE = 8


@pytest.fixture
def daemon(start_daemon, tmp_path):
    """It has room for three of the models "0" to "4"."""
    for index in range(5):
        (tmp_path / f"{index}.onnx").write_bytes(tables(SIZE, 100 * index))
    (tmp_path / "huge.onnx").write_bytes(tables(32, 1000))
    return start_daemon("--memory-limit", "32M", "--lazy", "--models", tmp_path)


def use(client, names):
    for name in names:
        assert client.infer(name, X)["y"] == sum_of_tables(SIZE, 100 * int(name))


def in_memory(client):
    return "".join(
        sorted(
            each["name"] for each in client.models() if each["state"] == "ready" and each["name"].isdigit()
        )
    )


def test_the_least_recently_used_gives_way(client):
    use(client, "0120")
    assert in_memory(client) == "012"
    use(client, "3")
    assert in_memory(client) == "023"
    use(client, "1")
    assert in_memory(client) == "013"


def test_many_callers_are_served_from_more_models_than_fit(daemon, client):
    rng = np.random.default_rng(0)
    with repeating(lambda: use(client, str(rng.integers(5)))) as outcomes:
        daemon.wait_until(lambda: len(outcomes) > 60, "their answers")
    assert daemon.log().count("to make room") > 2


def test_they_give_way_to_a_run_a_tensor_and_a_session(daemon, client):
    client.load("expander", expander())
    use(client, "012")
    assert client.infer("expander", {"x": np.array([2 * MIB])})["y"] == 2 * MIB
    assert "0" not in in_memory(client)
    use(client, "012")
    client.tensor(12 * MIB, "uint8").release()
    use(client, "012")
    assert inferd.InferenceSession(tables(18, 7), socket=daemon.socket).run(None, X)[0] == sum_of_tables(
        18, 7
    )


def test_private_models_leave_room_for_one_of_them(daemon, client):
    first = inferd.InferenceSession(tables(14, 2000), socket=daemon.socket)
    with refused("too_large", "load on demand", "--memory-limit"):
        inferd.InferenceSession(tables(8, 3000), socket=daemon.socket)
    use(client, "01")
    twin = inferd.InferenceSession(tables(14, 2000), socket=daemon.socket)
    assert first.run(None, X)[0] == twin.run(None, X)[0] == sum_of_tables(14, 2000)


def test_they_give_way_to_a_run_that_learns_its_needs_as_it_goes(client):
    model = parse("""g (int64[1] n) => (int64 y) <bool[1] yes = {1}> {
        all = Expand(yes, n)
        places = NonZero(all)
        y = ReduceMax<keepdims = 0>(places)
    }""")
    client.load("search", model.SerializeToString())
    use(client, "012")
    assert client.infer("search", {"n": np.array([MIB])})["y"] == MIB - 1


def test_one_that_can_never_fit_is_too_large_and_evicts_nothing(client):
    use(client, "01")
    with refused("too_large", "--memory-limit"):
        client.infer("huge", X)
    assert in_memory(client) == "01"


def test_a_text_model_gives_way_and_comes_back(start_daemon, tmp_path):
    model = HubModel()
    model.write(tmp_path / "words")
    for index in range(2):
        (tmp_path / f"{index}.onnx").write_bytes(tables(SIZE, 100 * index))
    daemon = start_daemon("--memory-limit", "16M", "--lazy", "--models", tmp_path)
    with daemon.client() as client:
        for _ in range(2):
            assert_near(client.embed("words", ["the cat"]), model.vectors(["the cat"]))
            use(client, "01")
    assert daemon.log().count('unloaded model "words"') == 2
