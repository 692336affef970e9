"""What a hub folder's files say, and pooling against NumPy. tests/models compares with sentence-transformers."""

import numpy as np
import pytest

from text.driver import Refused, describe
from text.folders import dense, embedder, file_bytes, safetensors, scorer
from text.samples import FAMILIES

rng = np.random.default_rng(15)
TOKENS = rng.normal(size=(7, 5))
WEIGHT = rng.normal(size=(3, 5)).astype("f4")
LOGITS = np.array([-1, 0, 2])
SIGMOID = 1 / (1 + np.exp(-LOGITS))
MODES = {
    "cls": ("cls_token", lambda first: TOKENS[first]),
    "max": ("max_tokens", lambda first: TOKENS[first:].max(0)),
    "mean": ("mean_tokens", lambda first: TOKENS[first:].mean(0)),
    "mean_sqrt_len_tokens": (
        "mean_sqrt_len_tokens",
        lambda first: TOKENS[first:].sum(0) / (7 - first) ** 0.5,
    ),
    "weightedmean": ("weightedmean_tokens", lambda first: np.average(TOKENS[first:], 0, range(first + 1, 8))),
    "lasttoken": ("lasttoken", lambda first: TOKENS[-1]),
}


@pytest.fixture
def read(tmp_path):
    def write_and_describe(files, *arguments):
        for path, content in files.items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_bytes(file_bytes(content))
        return describe(tmp_path, *arguments)

    return write_and_describe


def close(expected):
    return pytest.approx(list(expected), abs=1e-5)


@pytest.mark.parametrize("include_prompt", [True, False])
def test_modes_are_concatenated_in_their_order(read, include_prompt):
    first = 0 if include_prompt else 3  # <s> and two words.
    old = {f"pooling_mode_{flag}": True for flag, _ in reversed(MODES.values())}
    for config, names in [
        (old, MODES),
        ({"pooling_mode": ["mean", "cls"]}, ["mean", "cls"]),
        ({"pooling_mode": "max"}, ["max"]),
    ]:
        files = embedder(config | {"include_prompt": include_prompt}) | {
            "tokenizer.json": FAMILIES["bert"]().to_str().encode()
        }
        assert read(files, TOKENS, "the ferry ")["embedding"] == close(
            np.concatenate([MODES[name][1](first) for name in names])
        )


def test_dense_layers_chain_and_the_result_is_normalized(read):
    bias, second = rng.normal(size=3).astype("f2"), rng.integers(-8, 8, (4, 3)).astype("f4")
    files = embedder({}, "Dense", "Dense", "Normalize") | dense(2, WEIGHT, bias)
    found = read(files | dense(3, (second.view("u4") >> 16).astype("u2"), activation="Identity"), TOKENS)
    expected = second @ np.tanh(WEIGHT @ TOKENS.mean(0) + bias)
    assert found["normalizes"]
    assert found["embedding"] == close(expected / np.linalg.norm(expected))


def test_no_tokens_pool_to_zeros(read):
    assert read(embedder({"pooling_mode": list(MODES)}, "Normalize"), TOKENS[:0])["embedding"] == [0] * 30


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"config.json": {"max_position_embeddings": 512}},
            {"kind": "embedder", "max_tokens": 512, "normalizes": False, "embedding": close(TOKENS.mean(0))},
        ),
        (
            {"config.json": {"architectures": ["Qwen3ForCausalLM"]}},
            {"max_tokens": 0, "embedding": close(TOKENS[-1])},
        ),
        (
            {
                "config.json": {"model_type": "xlm-roberta", "max_position_embeddings": 514},
                "tokenizer_config.json": {"model_max_length": 1e30},
            },
            {"max_tokens": 512},
        ),
        (
            {
                "config.json": {"max_position_embeddings": 512},
                "tokenizer_config.json": {"model_max_length": 128, "truncation_side": "left"},
            },
            {"max_tokens": 128, "truncate_left": True},
        ),
        (
            embedder({})
            | {
                "tokenizer_config.json": {"model_max_length": 128},
                "sentence_bert_config.json": b'\xef\xbb\xbf{"max_seq_length": 256, "do_lower_case": true}\r\n',
            },
            {"max_tokens": 256, "lowercase": True},
        ),
        (
            embedder({})
            | {
                "config_sentence_transformers.json": {
                    "prompts": {"a": "", "q": "query: "},
                    "default_prompt_name": "q",
                    "truncate_dim": 2,
                }
            },
            {
                "prompts": {"a": "", "q": "query: "},
                "default_prompt": "query: ",
                "embedding": close(TOKENS.mean(0)[:2]),
            },
        ),
        (scorer("score"), {"kind": "reranker", "scores": close(SIGMOID)}),
        (
            scorer("score", sentence_transformers={"activation_fn": "torch.nn.SiLU"}),
            {"scores": close(SIGMOID)},
        ),
        (scorer("height", "width", problem_type="regression"), {"scores": close(LOGITS)}),
        (
            scorer("no", "yes"),
            {
                "kind": "classifier",
                "labels": ["no", "yes"],
                "scores": close(np.exp(LOGITS) / np.exp(LOGITS).sum()),
            },
        ),
        (
            scorer(id2label=None, problem_type="multi_label_classification"),
            {"labels": ["LABEL_0", "LABEL_1"], "scores": close(SIGMOID)},
        ),
        (embedder({}) | scorer("score"), {"kind": "embedder"}),
    ],
)
def test_the_files_describe_the_model(read, files, expected):
    found = read(files, TOKENS if "embedding" in expected else None)
    assert {key: found[key] for key in expected} == expected


DENSE = embedder({}, "Dense") | dense(2, WEIGHT)
WEIGHTS_PATH = "2_Dense/model.safetensors"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "config.json is missing"),
        ({"config.json": b'{\n"a": }'}, "config.json: line 2"),
        (embedder({}, "LayerNorm"), '"sentence_transformers.models.LayerNorm" is not supported'),
        (embedder({"pooling_mode": "median"}), '1_Pooling/config.json: the pooling mode "median"'),
        (DENSE | dense(2, WEIGHT, activation="Mish"), 'Mish" is not supported'),
        (DENSE | dense(2, WEIGHT.T), "takes 3 numbers, but gets 5"),
        ({path: content for path, content in DENSE.items() if path != WEIGHTS_PATH}, "pytorch_model.bin"),
        (DENSE | {WEIGHTS_PATH: safetensors(weight=WEIGHT.T)}, "shape"),
        (DENSE | {WEIGHTS_PATH: safetensors(weight=WEIGHT.astype("f8"))}, "F64"),
        (DENSE | {WEIGHTS_PATH: DENSE[WEIGHTS_PATH][:-1]}, "outside the file"),
        (DENSE | {WEIGHTS_PATH: b"version 1\noid sha256:0\n"}, "Git LFS"),
        ({"modules.json": [{"type": "Pooling", "path": "../other"}]}, "leaves the model's folder"),
        (scorer(id2label={"0": "a", "2": "b"}), "id2label"),
        (scorer("a", architectures=["BertForTokenClassification"]), "BertForTokenClassification"),
        (
            embedder({})
            | {"config_sentence_transformers.json": {"prompts": {"a": ""}, "default_prompt_name": "b"}},
            'no prompt "b"; the model has "a"',
        ),
    ],
)
def test_what_is_lacking_is_named(read, files, message):
    with pytest.raises(Refused, match=message):
        read(files, TOKENS)
