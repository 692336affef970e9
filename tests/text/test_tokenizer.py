"""Ids, type ids, special flags and offsets equal those of Hugging Face's `tokenizers`."""

import json
import os

import numpy as np
import pytest
from tokenizers import Regex, Tokenizer, models
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from text.driver import Refused, Request, assert_same, encode
from text.samples import FAMILIES, assemble, odd_requests, unigram

SEED = int(os.environ.get("SEED", "15"))
MAX_TEXT_BYTES = 2 << 20


@pytest.fixture
def save(tmp_path):
    def write(tokenizer, **changes):
        path = tmp_path / "tokenizer.json"
        path.write_text(
            json.dumps(json.loads(tokenizer.to_str()) | changes) if changes else tokenizer.to_str()
        )
        return path

    return write


def assert_agrees(path, count):
    print("SEED", SEED)
    assert_same(path, Tokenizer.from_file(str(path)), odd_requests(SEED, count))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_agrees_on_odd_text(save, family):
    assert_agrees(save(FAMILIES[family]()), 200)


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("pattern", [r"[\s.]", r"a*"])
@pytest.mark.parametrize(
    "behavior", ["removed", "isolated", "contiguous", "merged_with_previous", "merged_with_next"]
)
def test_a_split_agrees(save, behavior, pattern, invert):
    assert_agrees(save(assemble(None, pre.Split(Regex(pattern), behavior, invert), unigram())), 20)


def test_an_old_file_agrees(save):
    """It has no model type, merges as strings, and a byte-order mark from an editor."""
    tokenizer = FAMILIES["gpt2"]()
    model = json.loads(tokenizer.to_str())["model"]
    del model["type"]
    path = save(
        tokenizer, model=model | {"merges": [" ".join(pair) for pair in model["merges"]], "dropout": 0.0}
    )
    path.write_text(path.read_text(), encoding="utf-8-sig")
    assert_same(path, tokenizer, odd_requests(SEED, 20))


def test_do_lower_case_comes_first(save):
    tokenizer = FAMILIES["xlm-r"]()
    path = save(tokenizer)
    tokenizer.normalizer = norm.Sequence([norm.Lowercase(), tokenizer.normalizer])
    assert_same(path, tokenizer, odd_requests(SEED, 30), "lowercase")


@pytest.mark.parametrize(
    ("lengths", "kept"), [((50, 40), (4, 3)), ((40, 50), (3, 4)), ((50, 50), (3, 4)), ((50, 2), (5, 2))]
)
def test_the_odd_token_goes_to_the_longer_text(save, lengths, kept):
    (reply,) = encode(save(FAMILIES["bert"]()), [Request("a " * lengths[0], "a " * lengths[1], 10)])
    assert tuple(np.bincount(reply.tokens[reply.tokens[:, 2] == 0, 1])) == kept


@pytest.mark.parametrize("family", ["bert", "deberta", "qwen"])
def test_the_longest_texts_are_encoded(save, family):
    """A step that took quadratic time would not finish."""
    units = ["a", " ", "\u0301\u0323"]
    requests = [Request(unit * (MAX_TEXT_BYTES // len(unit.encode())), max_tokens=16) for unit in units]
    replies = encode(save(FAMILIES[family]()), [*requests, Request("a" * (MAX_TEXT_BYTES + 1))])
    assert [reply.error for reply in replies[:-1]] == [""] * len(units)
    assert len(replies[0].tokens) == (3 if family == "bert" else 16)
    assert f"at most {MAX_TEXT_BYTES} bytes" in replies[-1].error


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (Request(b"caf\xe9"), "invalid UTF-8 at byte 3"),
        (Request(b"\xc0\x80"), "invalid UTF-8 at byte 0"),
        (Request("fine", b"\xc3\xa9\xed\xa0\x80"), "the second text: invalid UTF-8 at byte 2"),
        (Request(b"a " * 5000 + b"\xe2\x82", max_tokens=8), "invalid UTF-8 at byte 10000"),
        (Request("a", "b", max_tokens=2), "a limit of 2 tokens has no room for the 3 special ones"),
    ],
    ids=range(5),
)
def test_a_bad_request_names_its_cause(save, request_, message):
    assert encode(save(FAMILIES["bert"]()), [request_])[0].error == message


@pytest.mark.parametrize(
    ("normalizer", "text", "message"),
    [
        (norm.Replace(Regex("(a+)+[bc]"), ""), "a" * 60, "too many steps"),
        (norm.Replace(Regex("a*+[bc]"), ""), "a" * 100_000, "too many steps"),
        ([norm.Replace("a", "a" * 100)] * 8, "a", "characters"),
    ],
    ids=["exponential", "quadratic", "growing"],
)
def test_a_costly_normalizer_is_stopped(save, normalizer, text, message):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = norm.Sequence(normalizer) if isinstance(normalizer, list) else normalizer
    assert message in encode(save(tokenizer), [Request(text)])[0].error


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"normalizer": {"type": "Sequence", "normalizers": [{"type": "Rot13"}]}},
            'normalizer: "Rot13": .* not supported',
        ),
        ({"pre_tokenizer": {"type": "UnicodeScripts"}}, 'pre_tokenizer: "UnicodeScripts": .* not supported'),
        ({"post_processor": {"type": "Novel"}}, 'post_processor: "Novel": .* not supported'),
        ({"model": {"type": "WordLevel"}}, 'model: "WordLevel": .* not supported'),
        ({"model": None}, '"model" is missing'),
        ({"model": {"vocab": {}, "merges": [], "dropout": 0.1}}, "dropout"),
        ({"model": {"vocab": {"a": 0}, "merges": ["a a"]}}, "not in the vocabulary"),
        ({"model": {"vocab": [["a", 0]], "unk_id": 1}}, "unk_id"),
        ({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "("}}}, "parenthesis"),
        ({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/////wAAAAAA"}}, "cut short"),
    ],
)
def test_a_bad_file_names_its_cause(save, changes, message):
    with pytest.raises(Refused, match=message):
        encode(save(Tokenizer(models.BPE()), **changes), [])
