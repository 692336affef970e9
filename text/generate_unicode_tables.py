"""Prints text/unicode_tables.inc, by asking Hugging Face's `tokenizers` about each character.

Its parts follow five different versions of Unicode, and categories change between versions. So a list of
differences from one utf8proc would be wrong for the next, and the classes are recorded whole, as runs.
"""

import struct
import textwrap
from collections.abc import Callable, Iterable, Iterator

import tokenizers
from tokenizers import Regex, normalizers, pre_tokenizers

Test = Callable[[str], bool]


def removes(normalizer: normalizers.Normalizer) -> Test:
    return lambda character: not normalizer.normalize_str(character)


def splits(pre_tokenizer: pre_tokenizers.PreTokenizer, pieces: int) -> Test:
    return lambda character: len(pre_tokenizer.pre_tokenize_str(f"a{character}a")) == pieces


def map_a_to_b() -> normalizers.Normalizer:
    """A Precompiled map replaces a whole short grapheme, and so shows where graphemes end."""
    units = [0] * 512
    units[0] = 256 << 10
    units[256 ^ ord("a")] = ord("a") | 1 << 8 | (256 ^ ord("a") ^ 1) << 10
    units[1] = 1 << 31
    return normalizers.Precompiled(struct.pack("<513I", 2048, *units) + b"b\0")


def class_tests() -> list[Test]:
    """In the order of enum unicode_class."""
    nfkd, graphemes = normalizers.NFKD(), map_a_to_b()
    return [
        splits(pre_tokenizers.WhitespaceSplit(), 2),
        removes(normalizers.BertNormalizer(True, False, False, False)),
        removes(normalizers.BertNormalizer(False, False, True, False)),
        removes(normalizers.StripAccents()),
        splits(pre_tokenizers.Punctuation(), 3),
        splits(pre_tokenizers.Digits(), 3),
        splits(pre_tokenizers.Whitespace(), 1),
        removes(normalizers.Replace(Regex(r"\p{L}"), "")),
        removes(normalizers.Replace(Regex(r"\p{N}"), "")),
        lambda c: nfkd.normalize_str(f"\u0345{c}\u0334") != f"\u0345{c}\u0334",
        lambda c: graphemes.normalize_str(f"a{c}") == "b",
        lambda c: graphemes.normalize_str(f"{c}a\u0301").endswith("\u0301"),
    ]


def codes() -> Iterator[int]:
    """Planes 4 to 13 are empty, and 15 and 16 private, so their edges speak for them."""
    yield from (*range(0xD800), *range(0xE000, 0x40001), *range(0xE0000, 0xE1001))
    yield from (0xF0000, 0xFFFFE, 0x100000, 0x10FFFE)


def class_runs() -> Iterator[tuple[int, int]]:
    tests, previous = class_tests(), None
    for code in codes():
        classes = sum(test(chr(code)) << bit for bit, test in enumerate(tests))
        if classes != previous or code <= 128:
            yield code, classes
        previous = classes


def lowercase_runs() -> list[list[int]]:
    lowercase, runs = normalizers.Lowercase(), [[0, 0, 1, 0]]
    for code in codes():
        if not (shift := ord(lowercase.normalize_str(chr(code))[0]) - code):
            continue
        first, last, stride, last_shift = runs[-1]
        if shift == last_shift and code - last in ((1, 2) if first == last else (stride,)):
            runs[-1] = [first, code, code - last, shift]
        else:
            runs.append([code, code, 1, shift])
    return runs


def print_table(name: str, rows: Iterable[Iterable[int]]) -> None:
    items = " ".join("{" + ",".join(map(str, row)) + "}," for row in rows)
    print(f"\nstatic const struct {name} {name}s[] = {{\n{textwrap.fill(items, 110)}\n}};")


if __name__ == "__main__":
    print(f"/* Written by text/generate_unicode_tables.py, from tokenizers {tokenizers.__version__}. */")
    print_table("class_run", class_runs())
    print_table("lowercase_run", lowercase_runs())
