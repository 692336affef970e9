"""The routes of OpenAI, Cohere, Jina and text-embeddings-inference, byte by byte."""

import gzip
import json

import numpy as np
import pytest

from support.hub_models import (
    CLASSIFIER,
    EMBEDDER,
    MAX_TOKENS,
    RERANKER,
    TEXTS,
    HubModel,
    assert_near,
    unit,
    wordpiece,
)
from support.web import Wire, call, message, samples


def post(server, path, **body):
    reply = call(server, path, body)
    assert reply.status == 200, reply.body
    return reply.json


@pytest.mark.parametrize("prefix", ["", "/models/embedder", "/models/embedder/versions/1"])
def test_embed_follows_its_options(server, prefix):
    path = f"{prefix}/embed"
    assert_near(post(server, path, inputs=TEXTS), EMBEDDER.vectors(TEXTS))
    assert_near(post(server, path, inputs="", dimensions=None, unknown=[{}]), EMBEDDER.vectors([""]))
    assert_near(post(server, path, inputs=TEXTS, normalize=False), EMBEDDER.means(TEXTS))
    assert_near(post(server, path, inputs=TEXTS, dimensions=3), unit(EMBEDDER.means(TEXTS)[:, :3]))
    assert_near(
        post(server, path, inputs=TEXTS, truncation_direction="Left"), EMBEDDER.vectors(TEXTS, "left")
    )
    assert_near(post(server, path, inputs="the", prompt_name="query"), EMBEDDER.vectors(["left: the"]))


def test_a_long_request_keeps_its_order_and_counts_once(server):
    texts = [" ".join(f"{index:o}".translate(str.maketrans("01234567", "abcdefgh"))) for index in range(2048)]
    before = post(server, "/v1/embeddings", input="a") and server.client().stats()["requests"]["completed"]
    reply = post(server, "/v1/embeddings", model="embedder", input=texts)
    assert [each["index"] for each in reply["data"]] == list(range(2048))
    assert_near([each["embedding"] for each in reply["data"]], EMBEDDER.vectors(texts))
    assert reply["usage"]["total_tokens"] == sum(len(text.split()) + 2 for text in texts)
    assert server.client().stats()["requests"]["completed"] == before + 1


def test_a_compressed_body_with_a_byte_order_mark_is_read(server):
    body = gzip.compress(json.dumps({"inputs": TEXTS}, ensure_ascii=False).encode("utf-8-sig"))
    assert_near(call(server, "/embed", body, {"Content-Encoding": "gzip"}).json, EMBEDDER.vectors(TEXTS))


def test_rerank_sorts_and_returns_the_texts(server):
    scores = RERANKER.scores("the ferry", TEXTS)
    order = list(np.argsort(-scores))
    ranked = post(server, "/rerank", query="the ferry", texts=TEXTS, return_text=True)
    assert [(each["index"], each["text"]) for each in ranked] == [(index, TEXTS[index]) for index in order]
    assert_near([each["score"] for each in ranked], scores[order])
    raw = post(server, "/models/reranker/rerank", query="a", texts=["b"], raw_scores=True)
    assert_near([raw[0]["score"]], RERANKER.logits("a", "b"))

    documents = [{"text": text, "title": 1} for text in TEXTS]
    jina = post(server, "/v1/rerank", query="the ferry", documents=documents, top_n=2, return_documents=True)
    assert [each["document"]["text"] for each in jina["results"]] == [TEXTS[index] for index in order[:2]]
    assert jina["model"] == "reranker"
    cut = post(server, "/v2/rerank", query="a", documents=["the ferry left"], max_tokens_per_doc=2)
    assert_near([cut["results"][0]["relevance_score"]], RERANKER.scores("a", ["the ferry"]))


def test_predict_tells_a_pair_from_a_batch(server):
    def check(labels, *texts):
        odds = np.exp(CLASSIFIER.logits(*texts))
        order = np.argsort(-odds)
        assert [each["label"] for each in labels] == [CLASSIFIER.labels[index] for index in order]
        assert_near([each["score"] for each in labels], odds[order] / odds.sum())

    path = "/models/classifier/predict"
    check(post(server, "/predict", inputs="the ferry"), "the ferry")
    check(post(server, path, inputs=["a", "b"]), "a", "b")
    first, second = post(server, path, inputs=[["a"], ["b", "c"]])
    check(first, "a")
    check(second, "b", "c")
    check(post(server, "/models/classifier", inputs="a")[0], "a")


def test_tokenize_gives_byte_offsets_and_cuts_nothing(server):
    short, long = post(server, "/models/embedder/tokenize", inputs=['É "ferry', "a " * 100])
    assert [(each["text"], each["special"], each["start"], each["stop"]) for each in short] == [
        ("[CLS]", True, None, None),
        ("É", False, 0, 2),
        ('"', False, 3, 4),
        ("ferry", False, 4, 9),
        ("[SEP]", True, None, None),
    ]
    assert [each["id"] for each in long] == wordpiece().encode("a " * 100).ids


def test_info_and_health(server):
    info = call(server, "/models/embedder/info").json
    assert (info["model_type"], info["max_input_length"]) == ({"embedding": {"pooling": "mean"}}, MAX_TOKENS)
    assert call(server, "/models/classifier/info").json["model_type"]["classifier"]["label2id"]["foggy"] == 2
    assert call(server, "/models/reranker/health").status == 200
    assert call(server, "/health").status == 200


@pytest.mark.parametrize(
    ("path", "body", "status", "fragment"),
    [
        ("/embed", b'{"inputs": ["a", "b\xff"]}', 422, "text 1"),
        ("/embed", b'{"inputs": "\\ud800"}', 422, "half of a surrogate pair"),
        ("/embed", b'{"inputs": ', 422, "line 1"),
        ("/embed", {"inputs": []}, 422, "empty list"),
        ("/embed", {"input": "a"}, 422, 'no "inputs"'),
        (
            "/embed",
            {"inputs": TEXTS, "truncate": False},
            422,
            "text 3: it is longer than the model's limit of 24",
        ),
        ("/embed", {"inputs": "a", "prompt_name": "qery"}, 422, 'the model has "query"'),
        ("/embed", {"inputs": "a", "dimensions": 9}, 422, "only 8"),
        ("/embed", {"inputs": "a", "dimensions": 0}, 422, "dimensions"),
        ("/embed", {"inputs": [""] * 16385}, 413, "at most 16384 texts"),
        ("/embed", {"inputs": "a" * (2**21 + 1)}, 413, "at most"),
        ("/models/embedder", {"inputs": [["a", "b"]]}, 422, "pair"),
        (
            "/models/reranker/embed",
            {"inputs": "a"},
            424,
            "it is a reranker, and this request needs an embedder",
        ),
        ("/models/embeder/embed", {"inputs": "a"}, 404, "embedder"),
        ("/predict", {"inputs": ["a", "b", "c"]}, 422, "a batch is"),
        ("/rerank", {"texts": ["a"]}, 422, 'no "query"'),
        ("/tokenize", {"inputs": "a"}, 422, "several models"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_names_its_cause(server, path, body, status, fragment):
    reply = call(server, path, body)
    assert reply.fails(status, fragment)
    assert reply.json["error_type"] == ("Backend" if status == 424 else "Validation")


def test_huge_words_are_served_side_by_side(server):
    wires = [Wire(server).send(message("/embed", {"inputs": ["a", "b" * 2**21]})) for _ in range(3)]
    for wire in wires:
        with wire:
            assert_near(wire.reply().json, EMBEDDER.vectors(["a", "b" * 200]))


def test_a_client_that_leaves_frees_its_request(start_daemon, tmp_path):
    daemon = start_daemon("--models", EMBEDDER.write(tmp_path / "e"), http=True)
    request = message("/embed", {"inputs": ["the ferry left " * 9] * 16384})
    for _ in range(3):
        Wire(daemon).send(request).close()
    assert_near(post(daemon, "/", inputs="a"), EMBEDDER.vectors(["a"]))
    with daemon.client() as client:
        daemon.wait_until(lambda: client.stats()["memory"]["tensors_bytes"] == 0, "the results' release")
    assert any('model="e"' in series for series in samples(daemon))


def test_a_route_without_a_name_needs_one_model_of_its_kind(start_daemon, tmp_path):
    EMBEDDER.write(tmp_path / "one")
    HubModel(seed=5).write(tmp_path / "two")
    daemon = start_daemon("--models", tmp_path, http=True)
    reply = call(daemon, "/embed", {"inputs": "a"})
    assert reply.fails(422, '"one"')
    assert reply.fails(422, '"two"')
    assert call(daemon, "/rerank", {"query": "", "texts": [""]}).fails(404, "needs a reranker")
