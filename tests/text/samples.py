"""Seeded odd text, and small tokenisers of every kind, built with Hugging Face's `tokenizers`."""

import json
import random
import struct
from collections import Counter

from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from text.driver import Request

WORDS = """
the ferry left before dawn The Captain's crew didn't wait they'll WE'RE I'm you've he'd unbelievably aaaaaaa
3.14 2024 1,000,000 ½ ²³ ٣٤ Ⅻ $5+x<=y^2|~ ... ?! ---- “quoted” … (a) snake_case a/b@c.d ## ##ing ▁ ▁▁a Ġ
Straße Größe naïve café École İstanbul ırmak ǅ Tiếng Việt ΟΔΥΣΣΕΥΣ ώρα паром Ёлка йод שָׁלוֹם العَبّارة ﷺ
नौका क़िला क्षि বোঝা เรือน้ำ 渡轮在黎明前离开 フェリー ｶﾞｷﾞ がぎ 나룻배 ＡＢＣ ﬁn ™ ㍿ Å 😀 👩‍👩‍👧 🇩🇪🇫 👍🏽 ❤️ 𝐀𝐁
""".split()
ODD = [*"\0\1\x1c\x7f\x85\xad\u0301\u0323\u0345\u0600\u200b\u200d\u202e\ufe0f\ufeff\ufffd\ue000\U0010ffff"]
ODD += [
    "e\u0301\u0323",
    "\u1112\u1161\u11ab",
    "가\u11a7",
    "[SEP]",
    "[MASK]",
    "<mask>",
    "</s>",
    "<s>",
    "<unk>",
]
ODD += ["<|endoftext|>", "Ferry Boat", "<0x41>", "x" * 101]
GAPS = [" "] * 12 + ["", "", "", "  ", "     ", "\n", "\r\n", "\t", " \n\n ", "\xa0", "\u3000", "\u2028"]
BLOCKS = [
    (0, 0x250),
    (0x300, 0x370),
    (0x370, 0x3400),
    (0xA000, 0xD800),
    (0xF900, 0x20000),
    (0x20000, 0x110000),
]
LLAMA3 = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
SPECIALS = ["<unk>", "<s>", "</s>", "[SEP]"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def odd_text(rng, words):
    def word():
        if (kind := rng.random()) < 0.9:
            return rng.choice(WORDS if kind < 0.72 else ODD)
        return "".join(chr(rng.randrange(*rng.choice(BLOCKS))) for _ in range(rng.randint(1, 4)))

    return rng.choice(["", "", "", *GAPS[-9:]]) + "".join(word() + rng.choice(GAPS) for _ in range(words))


def odd_requests(seed, count):
    rng = random.Random(seed)
    requests = [Request(""), Request("", ""), Request(" "), Request("\0"), Request("a", "", special=False)]
    for _ in range(count):
        text, pair = (
            odd_text(rng, rng.choices([1, 3, 8, 20, 300], [15, 15, 15, 10, 1])[0]) for _ in range(2)
        )
        limit = rng.choice([0, 0, rng.randint(8, 40), len(text) + 8])
        requests.append(
            Request(text, pair if rng.random() < 0.3 else None, limit, rng.random() < 0.3, rng.random() < 0.8)
        )
    return requests


def precompiled():
    """A double array in which each node has a block of 256 units to itself."""
    table = {
        "\1": "",
        "\u200b": " ",
        "\n": " ",
        "\xa0": " ",
        "ﬁ": "fi",
        "e\u0301": "é",
        "Ａ": "A",
        "™": "TM",
        "½": "1⁄2",
        "\r": " ",
    }
    units, blocks, replacements = {0: 256 << 10}, {b"": 256}, b""
    for key, value in table.items():
        path = key.encode()
        for length in range(1, len(path) + 1):
            place = blocks[path[: length - 1]] ^ path[length - 1]
            block = blocks.setdefault(path[:length], 256 * (len(blocks) + 1))
            units[place] = path[length - 1] | (length == len(path)) << 8 | (place ^ block) << 10
        units[block] = 1 << 31 | len(replacements)
        replacements += value.encode() + b"\0"
    array = [units.get(index, 0) for index in range(256 * (len(blocks) + 1))]
    return norm.Precompiled(struct.pack(f"<{len(array) + 1}I", 4 * len(array), *array) + replacements)


def corpus(tokenizer):
    """The words as the model will see them. Some are held back, so that there are unknown characters."""
    text = " ".join(WORDS[:-12])
    text = tokenizer.normalizer.normalize_str(text) if tokenizer.normalizer else text
    return (
        [word for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(text)]
        if tokenizer.pre_tokenizer
        else [text]
    )


def substrings(tokenizer):
    words = corpus(tokenizer)
    return Counter(word[i : i + n] for word in words for n in (1, 2, 3, 5) for i in range(len(word)))


def wordpiece(tokenizer):
    pieces = dict.fromkeys(
        [*SPECIALS, *(mark + piece for piece in substrings(tokenizer) for mark in ("", "##"))]
    )
    return models.WordPiece({piece: index for index, piece in enumerate(pieces)}, unk_token="<unk>")


def unigram(byte_fallback=False):
    def build(tokenizer):
        scores = [(piece, -9 / (count + 0.3)) for piece, count in substrings(tokenizer).items()]
        return models.Unigram(
            [(piece, 0.0) for piece in SPECIALS + BYTES[:0xF0] * byte_fallback] + scores, 0, byte_fallback
        )

    return build


def bpe(alphabet=(), extra=(), **options):
    def build(tokenizer):
        affixes = {key: value for key, value in options.items() if key.endswith("fix")}
        trained = Tokenizer(models.BPE())
        trainer = trainers.BpeTrainer(
            vocab_size=700,
            special_tokens=[*SPECIALS, *extra],
            initial_alphabet=list(alphabet),
            show_progress=False,
            **affixes,
        )
        trained.train_from_iterator(corpus(tokenizer), trainer)
        model = json.loads(trained.to_str())["model"]
        return models.BPE(model["vocab"], [tuple(pair) for pair in model["merges"][:-20]], **options)

    return build


def template(single="<s> $A </s>", pair="<s> $A </s> $B:1 </s>:1"):
    return processors.TemplateProcessing(single=single, pair=pair, special_tokens=[("<s>", 1), ("</s>", 2)])


def byte_bpe(**options):
    return bpe(pre.ByteLevel.alphabet(), **options)


def assemble(normalizer, pre_tokenizer, model, processor=None, added=()):
    tokenizer = Tokenizer(models.BPE())
    parts = {
        "normalizer": (norm, normalizer),
        "pre_tokenizer": (pre, pre_tokenizer),
        "post_processor": (processors, processor),
    }
    for name, (module, part) in parts.items():
        if part is not None:
            setattr(tokenizer, name, module.Sequence(part) if isinstance(part, list) else part)
    tokenizer.model = model(tokenizer)
    tokenizer.add_special_tokens([*SPECIALS, AddedToken("<mask>", lstrip=True, normalized=False)])
    tokenizer.add_tokens(list(added))
    return tokenizer


FAMILIES = {
    "bert": lambda: assemble(norm.BertNormalizer(), pre.BertPreTokenizer(), wordpiece, template()),
    "bert-cased": lambda: assemble(
        norm.BertNormalizer(lowercase=False),
        pre.BertPreTokenizer(),
        wordpiece,
        processors.BertProcessing(("</s>", 2), ("<s>", 1)),
    ),
    "added-tokens": lambda: assemble(
        [norm.NFKD(), norm.StripAccents(), norm.Lowercase()],
        pre.Whitespace(),
        wordpiece,
        added=[
            "Ferry Boat",
            "Ferry",
            AddedToken("aa", single_word=True),
            AddedToken("left", rstrip=True),
            AddedToken("Dawn", lstrip=True),
        ],
    ),
    "xlm-r": lambda: assemble(
        precompiled(),
        [pre.WhitespaceSplit(), pre.Metaspace()],
        unigram(),
        template(pair="<s> $A </s> </s> $B </s>"),
    ),
    "deberta": lambda: assemble(
        [norm.Strip(), precompiled(), norm.Replace(Regex(" {2,}"), " ")],
        pre.Metaspace(),
        unigram(),
        template(),
    ),
    "unigram-bytes": lambda: assemble(
        [norm.Nmt(), norm.NFKC(), norm.Replace("''", '"')],
        pre.Metaspace(prepend_scheme="first", split=False),
        unigram(True),
        template("$A </s>", "$B </s> $A:1"),
    ),
    "gpt2": lambda: assemble(None, pre.ByteLevel(add_prefix_space=True), byte_bpe(), processors.ByteLevel()),
    "roberta": lambda: assemble(
        None,
        pre.ByteLevel(add_prefix_space=False),
        byte_bpe(),
        processors.RobertaProcessing(("</s>", 2), ("<s>", 1), add_prefix_space=False),
    ),
    "modernbert": lambda: assemble(
        norm.NFC(),
        [pre.Digits(True), pre.ByteLevel(add_prefix_space=False)],
        byte_bpe(),
        template(),
        ["  ", "    "],
    ),
    "qwen": lambda: assemble(
        norm.NFC(),
        [pre.Split(Regex(LLAMA3), "isolated"), pre.ByteLevel(add_prefix_space=False, use_regex=False)],
        byte_bpe(ignore_merges=True),
        [processors.ByteLevel(trim_offsets=False), template("$A </s>")],
    ),
    "llama": lambda: assemble(
        [norm.Prepend("▁"), norm.Replace(" ", "▁")],
        None,
        bpe(extra=BYTES, unk_token="<unk>", fuse_unk=True, byte_fallback=True),
        template("<s> $A"),
    ),
    "gemma": lambda: assemble(
        norm.Replace(" ", "▁"),
        pre.Split(" ", "merged_with_previous"),
        bpe(extra=BYTES[:0xF0], unk_token="<unk>", fuse_unk=True, byte_fallback=True),
        template(),
    ),
    "bpe-affixes": lambda: assemble(
        norm.NFD(),
        [pre.CharDelimiterSplit(" "), pre.Punctuation("contiguous"), pre.Digits()],
        bpe(unk_token="<unk>", continuing_subword_prefix="##", end_of_word_suffix="</w>"),
    ),
    "bpe-without-unknown": lambda: assemble(None, pre.Metaspace(prepend_scheme="never"), bpe()),
}
