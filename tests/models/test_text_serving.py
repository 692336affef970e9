"""Published models, from their hub folders through the daemon, against sentence-transformers."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import pipeline

from support.daemon_process import ROOT
from support.web import call
from zoo.hub import hub_folder

TEXTS = [
    "",
    "The ferry left before dawn.",
    "  Größe, naïve 渡轮 🚢 [SEP] \t",
    "By noon the weather had turned, and the captain sought shelter. " * 60,
    "line one\r\nline two\n\n",
    " ",
    "<s> <mask> [MASK]</s> ﬁ Ⅻ ＡＢＣ İΣ \u200b\ufeff\0 สวัสดี नमस्ते مرحبا 👩‍👩‍👧",
    "x" * 5000,
]


@pytest.mark.parametrize("name", ["minilm", "e5-small", "mpnet", "multilingual", "granite"])
def test_vectors_agree(start_daemon, name):
    daemon = start_daemon("--models", hub_folder(name), http=True)
    expected = SentenceTransformer(str(hub_folder(name))).encode(TEXTS)
    over_http = [each["embedding"] for each in call(daemon, "/v1/embeddings", {"input": TEXTS}).json["data"]]
    with daemon.client() as client:
        for vectors in over_http, client.embed(name, TEXTS):
            print(name, "differs by", np.abs(vectors - expected).max())
            np.testing.assert_allclose(vectors, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("query", ["When did the boat leave?", "Why? " * 400], ids=["short", "long"])
@pytest.mark.parametrize("name", ["cross-encoder", "mxbai"])
def test_raw_scores_agree(client, name, query):
    folder = hub_folder(name)
    pairs = [(query, text) for text in TEXTS]
    expected = CrossEncoder(str(folder)).predict(pairs, activation_fn=torch.nn.Identity())
    client.load("reranker", folder)
    scores = client.rerank("reranker", query, TEXTS, raw_scores=True)
    client.unload("reranker")
    print(name, "differs by", np.abs(scores - expected).max())
    np.testing.assert_allclose(scores, expected, atol=1e-4, rtol=0)


def test_labels_agree(start_daemon):
    folder = hub_folder("sentiment")
    expected = pipeline("text-classification", str(folder))(TEXTS, top_k=None, truncation=True)
    batch = {"inputs": [[text] for text in TEXTS]}
    found = call(start_daemon("--models", folder, http=True), "/predict", batch).json
    assert found == [[pytest.approx(label, abs=1e-4) for label in labels] for labels in expected]


def test_the_search_example_finds_the_right_page(start_daemon, tmp_path):
    (tmp_path / "embedder").symlink_to(hub_folder("minilm"))
    (tmp_path / "reranker").symlink_to(hub_folder("cross-encoder"))
    environment = {**os.environ, "INFERD_SOCKET": start_daemon("--models", tmp_path).socket}
    command = [sys.executable, ROOT / "demo/search_docs.py", ROOT / "docs", "Why does LangChain need a flag?"]
    assert "text.md: Stock clients" in subprocess.check_output(command, env=environment, text=True)
