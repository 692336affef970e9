"""Published tokenisers, and every code point, against Hugging Face's `tokenizers`."""

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Regex, Tokenizer, models
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from text.driver import Request, assert_same, encode
from text.samples import BYTES, LLAMA3, odd_requests, precompiled

REPOSITORIES = """
sentence-transformers/all-MiniLM-L6-v2 sentence-transformers/all-mpnet-base-v2
sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2 intfloat/e5-small-v2
cross-encoder/ms-marco-MiniLM-L6-v2 cross-encoder/nli-deberta-v3-xsmall google-bert/bert-base-cased
google-bert/bert-base-multilingual-cased FacebookAI/roberta-base FacebookAI/xlm-roberta-base
google-t5/t5-small google/flan-t5-small openai-community/gpt2 answerdotai/ModernBERT-base
HuggingFaceTB/SmolLM2-135M-Instruct
""".split()


@pytest.mark.parametrize("repository", REPOSITORIES)
def test_a_published_tokenizer_agrees(repository):
    path = hf_hub_download(repository, "tokenizer.json")
    assert_same(path, Tokenizer.from_file(path), odd_requests(seed=1, count=1000))


# A component, and the surroundings in which it shows what it makes of a character.
PROBES = {
    "bert": (norm.BertNormalizer(), pre.BertPreTokenizer(), "a{}"),
    "nfkc": (norm.NFKC(), None, "a\u0345{0}\u0334 {0}"),
    "nfd-nfc": (norm.Sequence([norm.NFD(), norm.NFC()]), None, " {}"),
    "marks": (norm.Sequence([norm.StripAccents(), norm.Nmt(), norm.Lowercase()]), pre.Digits(), "a{}"),
    "graphemes": (precompiled(), None, "\xa0{}\xa0\u0301"),
    "words": (None, pre.Whitespace(), "a{}"),
    "gpt2": (None, pre.ByteLevel(add_prefix_space=False), "a{0}1{0}."),
    "regex": (None, pre.Split(Regex(LLAMA3), "isolated"), "a{0}1{0}."),
}


@pytest.mark.parametrize("probe", PROBES)
def test_every_code_point_agrees(tmp_path, probe):
    """The model spells out each byte, and its prefix shows where words begin."""
    normalizer, pre_tokenizer, surroundings = PROBES[probe]
    vocabulary = {piece: index for index, piece in enumerate(BYTES)}
    reference = Tokenizer(models.BPE(vocabulary, [], byte_fallback=True, continuing_subword_prefix="\x02"))
    reference.normalizer, reference.pre_tokenizer = normalizer, pre_tokenizer
    reference.save(path := str(tmp_path / "tokenizer.json"))
    for plane in range(0, 0x110000, 0x10000):
        firsts = [first for first in range(plane, plane + 0x10000, 64) if not 0xD800 <= first < 0xE000]
        texts = ["".join(surroundings.format(chr(first + i)) for i in range(64)) for first in firsts]
        replies = encode(path, [Request(text) for text in texts])
        for first, reply, expected in zip(firsts, replies, reference.encode_batch_fast(texts)):
            assert reply.tokens[:, 0].tolist() == expected.ids, f"from U+{first:04X}"
