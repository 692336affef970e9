"""Small hub folders, and what their texts should give by `tokenizers` and NumPy."""

from __future__ import annotations

import string
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from support.graphs import Array
from support.text_models import parse
from text.folders import embedder, file_bytes, scorer

WIDTH = 8
MAX_TOKENS = 24
PIECES = ["[UNK]", "[CLS]", "[SEP]", "the", "ferry", "left", *string.ascii_lowercase, *string.punctuation]
PIECES += [f"##{letter}" for letter in string.ascii_lowercase]
TEXTS = ["The ferry left.", "", 'Größe "渡轮"\0\n', "a b c " * 30 + "ferry"]

# Each token's vector depends on its id, type and position, and on the other tokens.
_STATES = """
    length = Shape<start = 1>(input_ids)
    zero = Constant<value_ints = [0]>()
    one = Constant<value_ints = [1]>()
    places = Slice(positions, zero, length)
    word = Gather(words, input_ids)
    kind = Gather(kinds, token_type_ids)
    summed = Sum(word, kind, places)
    own = Tanh(summed)
    flags = Cast<to = 1>(attention_mask)
    two = Constant<value_ints = [2]>()
    shown = Unsqueeze(flags, two)
    seen = Mul(own, shown)
    context = ReduceSum(seen, one)
    wave = Sin(context)
    last_hidden_state = Add(own, wave)
"""
_HEAD = """
    first = Constant<value_int = 0>()
    leading = Gather<axis = 1>(last_hidden_state, first)
    logits = MatMul(leading, head)
"""


def wordpiece(template: bool = True) -> Tokenizer:
    tokenizer = Tokenizer(
        models.WordPiece({piece: id_ for id_, piece in enumerate(PIECES)}, unk_token="[UNK]")
    )
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    if template:
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return tokenizer


@dataclass
class HubModel:
    """With `labels` a reranker or a classifier; without, an embedder that takes the mean and normalises it."""

    labels: tuple[str, ...] = ()
    seed: int = 0
    files: dict[str, Any] = field(default_factory=dict)
    tokenizer: Tokenizer = field(default_factory=wordpiece)
    length: int | str = "length"

    def __post_init__(self) -> None:
        rng = np.random.default_rng(self.seed)
        rows = {"words": len(PIECES), "kinds": 2, "positions": MAX_TOKENS}
        self.weights = {name: rng.normal(size=(count, WIDTH)).astype("f") for name, count in rows.items()}
        if self.labels:
            self.weights["head"] = rng.normal(size=(WIDTH, len(self.labels))).astype("f") / 2

    def graph(self) -> onnx.ModelProto:
        names = ("input_ids", "attention_mask", "token_type_ids")
        inputs = ", ".join(f"int64[batch, {self.length}] {name}" for name in names)
        output = "float[batch, labels] logits" if self.labels else "float[batch, n, width] last_hidden_state"
        model = parse(f"g ({inputs}) => ({output}) {{ {_STATES} {_HEAD if self.labels else ''} }}")
        model.graph.initializer.extend(numpy_helper.from_array(*pair[::-1]) for pair in self.weights.items())
        return model

    def write(self, folder: Path, graph_name: str = "onnx/model.onnx") -> Path:
        """As the hub's cache does it: every file is a link into a folder of blobs."""
        described = scorer(*self.labels) if self.labels else embedder({"pooling_mode": "mean"}, "Normalize")
        files = {
            **described,
            "sentence_bert_config.json": {"max_seq_length": MAX_TOKENS},
            "tokenizer.json": self.tokenizer.to_str().encode(),
            graph_name: self.graph().SerializeToString(),
            **self.files,
        }
        blobs = folder.parent / ".blobs"
        blobs.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            blob = blobs / str(len(list(blobs.iterdir())))
            blob.write_bytes(file_bytes(content))
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(blob)
        return folder

    def states(self, text: str, pair: str | None = None, side: str = "right") -> Array:
        self.tokenizer.enable_truncation(MAX_TOKENS, direction=side)
        tokens = self.tokenizer.encode(text, pair)
        words, kinds, positions = (self.weights[name] for name in ("words", "kinds", "positions"))
        own = np.tanh(words[tokens.ids] + kinds[tokens.type_ids] + positions[: len(tokens.ids)])
        return np.asarray(own + np.sin(own.sum(axis=0)))

    def means(self, texts: list[str], side: str = "right") -> Array:
        return np.array([self.states(text, side=side).mean(axis=0) for text in texts])

    def vectors(self, texts: list[str], side: str = "right") -> Array:
        return unit(self.means(texts, side))

    def logits(self, text: str, pair: str | None = None) -> Array:
        return np.asarray(self.states(text, pair)[0] @ self.weights["head"])

    def scores(self, query: str, texts: list[str]) -> Array:
        return np.array([1 / (1 + np.exp(-self.logits(query, text)[0])) for text in texts])


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def assert_near(actual: Any, expected: Any) -> None:
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, atol=2e-5, rtol=1e-4)


EMBEDDER = HubModel(files={"config_sentence_transformers.json": {"prompts": {"query": "left: "}}})
RERANKER = HubModel(("LABEL_0",), seed=1)
CLASSIFIER = HubModel(("calm", 'ró"ugh', "foggy"), seed=2)


def write_trio(models_folder: Path) -> Path:
    for name, model in {"embedder": EMBEDDER, "reranker": RERANKER, "classifier": CLASSIFIER}.items():
        model.write(models_folder / name)
    return models_folder
