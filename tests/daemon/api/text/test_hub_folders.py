"""From a folder to a served model: layouts, what its files ask for, swaps and memory."""

import json

import numpy as np
import pytest

import inferd
from support.hub_models import EMBEDDER, MAX_TOKENS, TEXTS, WIDTH, HubModel, assert_near, unit, wordpiece
from support.web import call
from text.folders import dense, embedder

SPLADE = {"modules.json": [{"path": "", "type": "sparse_encoder.models.SpladePooling"}]}
IDS = {name: np.array([[1, 0]]) for name in ("input_ids", "attention_mask", "token_type_ids")}


@pytest.fixture
def load(client, tmp_path):
    yield lambda model: client.load("hub", model.write(tmp_path / "hub"))
    client.unload("hub")


@pytest.mark.parametrize(
    ("folder", "graph", "root"),
    [
        ("m", "model.onnx", "."),
        ("m", "model.onnx", "m"),
        ("m", "onnx/model.onnx", "m/."),
        ("m/3", "onnx/model.onnx", "."),
        ("m", "3/model.onnx", "."),
    ],
)
def test_a_layout_is_served_under_its_folders_name(start_daemon, tmp_path, folder, graph, root):
    EMBEDDER.write(tmp_path / folder, graph)
    with start_daemon("--models", f"{tmp_path}/{root}").client() as client:
        assert_near(client.embed("m", TEXTS), EMBEDDER.vectors(TEXTS))
        assert client.info("m")["text"]["kind"] == "embedder"


def test_the_tokenizer_may_lie_beside_the_graph(start_daemon, tmp_path):
    folder = EMBEDDER.write(tmp_path / "m")
    (folder / "tokenizer.json").rename(folder / "onnx/tokenizer.json")
    daemon = start_daemon("--models", folder)
    with daemon.client() as client:
        client.load("from-python", folder)
        assert daemon.ctl("load", "from-c", folder).returncode == 0
        for name in "m", "from-python", "from-c":
            assert_near(client.embed(name, TEXTS), EMBEDDER.vectors(TEXTS))


def test_a_model_named_onnx_does_not_hide_its_neighbours(start_daemon, tmp_path):
    for name in "onnx", "other":
        EMBEDDER.write(tmp_path / name, "model.onnx")
    with start_daemon("--models", tmp_path).client() as client:
        for name in "onnx", "other":
            assert_near(client.embed(name, TEXTS), EMBEDDER.vectors(TEXTS))


def test_dense_layers_and_a_prompt_that_is_not_pooled(client, load):
    weight = np.random.default_rng(0).normal(size=(5, WIDTH)).astype("f")
    prompts = {"prompts": {"q": "the ferry "}, "default_prompt_name": "q"}
    files = embedder({"pooling_mode": "max", "include_prompt": False}, "Dense") | dense(2, weight)
    model = HubModel(files=files | {"config_sentence_transformers.json": prompts})
    load(model)
    expected = np.tanh(weight @ model.states("the ferry left a")[3:].max(axis=0))
    assert_near(client.embed("hub", "left a"), expected)
    assert_near(client.embed("hub", "left a", normalize=True), unit(expected))


def test_a_text_without_tokens_gives_zeros(client, load):
    model = HubModel(tokenizer=wordpiece(template=False))
    load(model)
    assert_near(client.embed("hub", [" ", "a"]), [np.zeros(WIDTH), model.vectors(["a"])[0]])


def test_a_graph_of_one_length_gets_padding(client, load):
    load(HubModel(length=MAX_TOKENS))
    assert_near(client.embed("hub", TEXTS), EMBEDDER.vectors(TEXTS))


@pytest.mark.parametrize(
    ("files", "fragment"),
    [
        (SPLADE, "SpladePooling"),
        ({"tokenizer.json": {"model": {"type": "WordLevel"}}}, "WordLevel"),
        ({"1_Pooling/config.json": b"{"}, "1_Pooling/config.json"),
    ],
)
def test_what_we_lack_is_named_and_tensors_are_served(start_daemon, tmp_path, files, fragment):
    daemon = start_daemon("--models", HubModel(files=files).write(tmp_path / "m"), http=True)
    assert call(daemon, "/embed", {"inputs": "a"}).fails(424, fragment)
    with daemon.client() as client:
        assert client.infer("m", IDS)["last_hidden_state"].shape == (1, 2, WIDTH)
        assert fragment in client.info("m")["warning"]


def test_a_lone_file_says_why_it_takes_no_text(client):
    client.load("lone", EMBEDDER.graph().SerializeToString())
    with pytest.raises(inferd.Error, match=r"tokenizer\.json"):
        client.embed("lone", "a")
    client.unload("lone")


def test_a_link_that_leads_nowhere_is_not_taken_for_an_absent_file(start_daemon, tmp_path):
    folder = EMBEDDER.write(tmp_path / "m")
    (folder / "modules.json").resolve().unlink()
    with start_daemon("--models", folder).client() as client:
        with pytest.raises(inferd.Error, match=r"modules\.json: it is a link that leads nowhere"):
            client.embed("m", "a")
        with pytest.raises(inferd.Error, match=r"modules\.json"):
            client.load("other", folder)


def test_any_file_swaps_the_model_unless_it_is_broken(start_daemon, tmp_path):
    folder = EMBEDDER.write(tmp_path / "m")
    daemon = start_daemon("--models", tmp_path)
    with daemon.client() as client:
        assert_near(client.embed("m", TEXTS), EMBEDDER.vectors(TEXTS))
        (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode": "cls"}))
        first = unit(EMBEDDER.states("a")[0])
        daemon.wait_until(lambda: np.allclose(client.embed("m", "a"), first, atol=1e-5), "the new pooling")
        (folder / "tokenizer.json").write_text("{")
        daemon.wait_until(lambda: "tokenizer.json" in client.models()[0]["reason"], "the failure")
        assert_near(client.embed("m", "a"), first)


def test_a_model_that_loads_on_demand_is_found_by_its_kind(start_daemon, tmp_path):
    EMBEDDER.write(tmp_path / "m")
    daemon = start_daemon("--models", tmp_path, "--lazy", http=True)
    assert_near(call(daemon, "/embed", {"inputs": "a"}).json, EMBEDDER.vectors(["a"]))


def test_the_tokenizer_counts_against_the_budget_until_the_unload(start_daemon, tmp_path):
    model = HubModel()
    model.tokenizer.add_tokens([f"word{number}" for number in range(5000)])
    with start_daemon().client() as client:
        empty = client.stats()["memory"]["model_bytes"]
        client.load("m", model.write(tmp_path / "m"))
        assert client.stats()["memory"]["model_bytes"] > empty + 50_000
        client.unload("m")
        assert client.stats()["memory"]["model_bytes"] == empty
