"""From a folder's files to its vectors, against sentence-transformers, whose Transformer stands in for ours."""

from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer

from text.driver import Request, describe, encode

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["", "  Größe, naïve 渡轮 ", "The ferry left before dawn. " * 100]


def download(repository):
    return Path(snapshot_download(repository, allow_patterns=["*.json", "vocab.txt", "model.safetensors"]))


def assert_same_vectors(folder):
    model, description = SentenceTransformer(str(folder)), describe(folder)
    prompt = description.get("default_prompt", "")
    requests = [Request(prompt + text, max_tokens=description["max_tokens"]) for text in TEXTS]
    assert description["max_tokens"] == model.max_seq_length
    for text, reply in zip(TEXTS, encode(folder / "tokenizer.json", requests)):
        with torch.no_grad():
            tokens = model[0].auto_model(torch.tensor(reply.tokens[None, :, 0].astype("i8")))[0][0].numpy()
        np.testing.assert_allclose(
            describe(folder, tokens, prompt)["embedding"], model.encode(text), atol=1e-5, rtol=1e-5
        )


@pytest.mark.parametrize(
    "repository", [MINILM, "intfloat/e5-small-v2", "sentence-transformers/all-mpnet-base-v2"]
)
def test_a_published_embedder_agrees(repository):
    assert_same_vectors(download(repository))


@pytest.mark.parametrize("dense", [False, True])
def test_a_new_export_with_every_mode_agrees(tmp_path, dense):
    torch.manual_seed(1)
    modes = ["lasttoken", "cls", "weightedmean", "max", "mean_sqrt_len_tokens", "mean"]
    modules = [
        Transformer(str(download(MINILM)), max_seq_length=40),
        Pooling(384, modes, include_prompt=False),
    ]
    modules += [
        Dense(6 * 384, 64),
        Dense(64, 32, False, torch.nn.GELU()),
        Normalize(),
    ] * dense
    SentenceTransformer(modules=modules, prompts={"query": "Find this: "}, default_prompt_name="query").save(
        str(tmp_path)
    )
    assert_same_vectors(tmp_path)


def test_a_rerankers_score_is_the_sigmoid_whatever_its_files_name(tmp_path):
    published = download("cross-encoder/ms-marco-MiniLM-L6-v2")
    CrossEncoder(str(published), activation_fn=torch.nn.Sigmoid(), max_length=100).save(str(tmp_path))
    for folder in published, tmp_path:
        model, description = CrossEncoder(str(folder)), describe(folder)
        assert (description["kind"], description["max_tokens"]) == ("reranker", model.max_seq_length)
        np.testing.assert_allclose(description["scores"], torch.tensor([-1.0, 0, 2]).sigmoid(), atol=1e-6)
