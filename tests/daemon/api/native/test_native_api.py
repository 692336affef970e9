"""Loading, asking and inferring over the native protocol."""

import os

import numpy as np
import pytest

from inferd import _wire as wire
from support.graphs import loaded
from support.observe import refused, wait_for_stat
from support.raw_client import RawClient
from support.workloads import FOREVER, Perceptron, adder, counter, sum_and_product

X = np.arange(4, dtype=np.float32)


def names(client):
    return [model["name"] for model in client.models()]


@pytest.mark.parametrize("count", [0, 1, 8192, 8193, 3_000_000])
def test_tensors_of_any_size_travel_both_ways(client, count):
    x = np.arange(count, dtype=np.float32)
    with loaded(client, adder()) as name:
        np.testing.assert_array_equal(client.infer(name, {"x": x})["y"], x + 1)


def test_a_frame_larger_than_one_read_is_served(daemon, client):
    model = Perceptron(layers=1)
    with loaded(client, model.file) as name, RawClient(daemon.socket) as raw:
        assert raw.infer(name, {"x": model.rows(3000)}).code == "ok"
        model.check(model.rows(2), raw.infer(name, {"x": model.rows(2)}).array())


def test_outputs_come_as_asked_for_whatever_the_order_of_inputs(client):
    with loaded(client, sum_and_product()) as name:
        assert list(client.infer(name, {"b": X, "x": X})) == ["y", "z"]
        assert list(client.infer(name, {"x": X, "b": X}, ["z", "y"])) == ["z", "y"]
        only = client.infer(name, {"x": X, "b": X}, ["z"])
    assert list(only) == ["z"]
    np.testing.assert_array_equal(only["z"], X * X)


@pytest.mark.parametrize(
    ("inputs", "outputs", "words"),
    [
        ({"x": X}, None, ['input "b" is missing']),
        ({"x": X, "bb": X}, None, ['"bb"', 'did you mean "b"']),
        ({"x": X, "b": X.astype(np.int64)}, None, ['"b"', "float32", "int64"]),
        ({"x": X, "b": X.reshape(2, 2)}, None, ['"b"', "[n]", "[2, 2]"]),
        ({"x": X, "b": X[:3]}, None, ["4", "3"]),
        ({"x": X, "b": X}, ["w"], ['no output is named "w"']),
    ],
)
def test_a_wrong_request_is_explained_and_the_connection_goes_on(client, inputs, outputs, words):
    with loaded(client, sum_and_product()) as name:
        with refused("invalid_argument", f'model "{name}"', *words):
            client.infer(name, inputs, outputs)
        assert client.infer(name, {"x": X, "b": X})["y"][3] == 6


def test_an_unknown_model_gets_a_suggestion(client):
    with loaded(client, adder()) as name, refused("not_found", f'did you mean "{name}"'):
        client.infer(name + "x", {"x": X})


def test_a_failed_load_leaves_no_name_and_spares_the_model_that_had_it(client):
    with refused("invalid_argument", 'model "damaged"'):
        client.load("damaged", adder()[:-9])
    assert "damaged" not in names(client)
    with loaded(client, adder(2)) as name:
        with refused("invalid_argument"):
            client.load(name, b"not a model")
        assert client.infer(name, {"x": X})["y"][0] == 2


def test_a_load_replaces_and_a_second_unload_fails(client):
    client.load("twice", adder(1))
    client.load("twice", adder(2))
    assert client.infer("twice", {"x": X})["y"][0] == 2
    assert names(client).count("twice") == 1
    client.unload("twice")
    with refused("not_found", '"twice" is not loaded'):
        client.unload("twice")


def test_names_stay_text(daemon, client):
    name = 'a "b"\n\\c \u00e9\x1b[0m'
    assert client.load(name, adder())["name"] == name
    assert name in names(client)
    assert name in [model["name"] for model in client.stats()["models"]]
    client.unload(name)
    daemon.wait_for_log('unloaded model "a "b"')
    assert "\x1b" not in daemon.log()
    for bad, code in (("n" * 256, "too_large"), ("session:1", "invalid_argument")):
        with refused(code):
            client.load(bad, adder())


def test_external_data_is_asked_for_in_several_rounds(client, tmp_path):
    model = Perceptron(width=8, layers=70)
    client.load("external", model.save_with_external_data(tmp_path / "model.onnx"))
    model.check(model.rows(3), client.infer("external", {"x": model.rows(3)})["y"])
    client.unload("external")


def test_a_request_waits_for_its_model_to_load(daemon, client, tmp_path):
    model = Perceptron(width=8, layers=1)
    path = model.save_with_external_data(tmp_path / "model.onnx")
    with RawClient(daemon.socket) as raw, path.open("rb") as file, (tmp_path / "w0").open("rb") as weights:
        question = raw.call(wire.LOAD, wire.model_fields("slow"), [file.fileno()])
        assert question.fields(wire.TAG_FILES) == [b"w0\0"]
        assert not client.ready("slow")
        with refused("deadline_exceeded", "loading"):
            client.infer("slow", {"x": model.rows(1)}, timeout=0.01)
        raw.send(wire.CANCEL, to=raw.submit("slow", {"x": model.rows(1)}))
        assert raw.receive().code == "cancelled"

        waiting = raw.submit("slow", {"x": model.rows(2)})
        raw.send(wire.FILES, descriptors=[weights.fileno()], to=question.id)
        replies = {frame.id: frame for frame in (raw.receive(), raw.receive())}
    model.check(model.rows(2), replies[waiting].array())
    client.unload("slow")


@pytest.mark.parametrize("ending", ["cancel", "disconnect", "wrong count"])
def test_a_load_that_its_client_abandons_leaves_nothing(start_daemon, tmp_path, ending):
    daemon = start_daemon()
    path = Perceptron(width=8, layers=2).save_with_external_data(tmp_path / "model.onnx")
    with daemon.client() as client, RawClient(daemon.socket) as raw, path.open("rb") as file:
        question = raw.call(wire.LOAD, wire.model_fields("left"), [file.fileno()])
        if ending == "disconnect":
            raw.close()
        elif ending == "cancel":
            raw.send(wire.CANCEL, to=question.id)
            assert raw.receive().code == "cancelled"
        else:
            raw.send(wire.FILES, descriptors=[file.fileno()], to=question.id)
            assert "2 files were asked for" in raw.receive().text
        wait_for_stat(daemon, client, "memory", "model_bytes", 0)
        assert client.models() == []


def test_pipelined_requests_are_answered_as_they_finish(daemon, client):
    with loaded(client, counter()) as name, RawClient(daemon.socket) as raw:
        endless = raw.submit(name, FOREVER)
        rounds = {
            raw.submit(name, {"x": np.array(count)}, wire.priority_field(1)): count for count in range(50)
        }
        for _ in range(len(rounds)):
            reply = raw.receive()
            assert reply.array() == rounds.pop(reply.id)
        raw.send(wire.CANCEL, to=endless)
        reply = raw.receive()
        assert (reply.id, reply.code) == (endless, "cancelled")


def test_an_unload_lets_requests_in_flight_finish(daemon, client):
    client.load("leaving", counter())
    with RawClient(daemon.socket) as raw:
        raw.submit("leaving", {"x": np.array(20_000)})
        raw.send(wire.UNLOAD, wire.model_fields("leaving"))
        replies = sorted((raw.receive(), raw.receive()), key=lambda frame: frame.id)
    assert replies[0].array() == 20_000
    assert replies[1].code == "ok"


def test_the_reply_carries_its_times_and_the_counters_follow(client):
    model = Perceptron()
    with loaded(client, model.file) as name:
        before = client.stats()["requests"]
        result = client.infer(name, {"x": model.rows(64)})
        with refused("invalid_argument"):
            client.infer(name, {})
        stats = client.stats()
    (own,) = (each for each in stats["models"] if each["name"] == name)
    assert (own["requests"], own["errors"], own["batches"]) == (2, 1, 1)
    assert own["compute_ns"] == round(result.compute_time * 1e9) > 0
    assert stats["requests"]["completed"] == before["completed"] + 1
    assert stats["requests"]["failed"] == before["failed"] + 1


def test_the_greeting_comes_first_and_unknown_requests_are_survived(daemon):
    with RawClient(daemon.socket, greet=False) as raw:
        assert "starts with HELLO" in raw.call(wire.LIST).text
        assert raw.call(wire.HELLO).code == "unsupported"
        hello = raw.call(wire.HELLO, wire.number_field(wire.TAG_PROTOCOL, 7))
        assert hello.fields(wire.TAG_PROTOCOL) == [wire.NUMBER.pack(2)]
        assert raw.call(99).code == "unsupported"
        assert raw.call(wire.LIST, wire.field(4000, b"later")).code == "ok"


def test_a_load_takes_only_files(daemon):
    reader, writer = os.pipe()
    with RawClient(daemon.socket) as raw, open(reader) as pipe, open(writer, "w"):
        assert "regular file" in raw.call(wire.LOAD, wire.model_fields("pipe"), [pipe.fileno()]).text


def test_models_of_the_repository_load_and_unload_by_name(start_daemon, tmp_path):
    (tmp_path / "shelved.onnx").write_bytes(adder(3))
    with start_daemon("--models", tmp_path).client() as client:
        assert client.infer("shelved", {"x": X})["y"][0] == 3
        client.unload("shelved")
        with refused("not_found", "not loaded"):
            client.unload("shelved")
        assert client.load("shelved")["state"] == "ready"
        client.load("shelved", adder(4))
        assert client.infer("shelved", {"x": X})["y"][0] == 4
        client.load("shelved")
        assert client.infer("shelved", {"x": X})["y"][0] == 3


def test_a_failed_load_over_a_lazy_model_leaves_it_usable(start_daemon, tmp_path):
    (tmp_path / "lazy.onnx").write_bytes(adder(3))
    with start_daemon("--models", tmp_path, "--lazy").client() as client:
        with refused("invalid_argument"):
            client.load("lazy", b"not a model")
        assert client.infer("lazy", {"x": X})["y"][0] == 3
