"""Operators on strings, against ONNX Runtime and its RE2."""

import numpy as np
import pytest

import inferd
from support.draw import draws
from support.graphs import check, loaded, refusal, single

MICROSOFT = {"domain": "com.microsoft"}
ONCE = {"optimize": ["all"]}
ALPHABET = "aaabbbcB1_  -.\n\véÉßΣ中😀"
ATOMS = [
    *"abcB1 é中.",
    *[r"\w", r"\W", r"\d", r"\s", r"\S", r"\pL", r"\p{Lu}", r"\PL", r"\p{Greek}", r"\.", r"\xe9", r"\141"],
    *["[a-c]", "[^a\n]", r"[\w-.]", r"[^\s1]", "[[:alpha:]é]", "[]a]", r"\Qa.\E", r"\x{4e2d}", "(?s:.)"],
]
ASSERTIONS = ["^", "$", r"\b", r"\A", r"\z", "(?m:^)", "(?m:$)"]
REPEATS = ["*", "+", "?", "*?", "{2}", "{0,2}", "{1,3}", "{2,}", "{0}"]


def strings(*items):
    return np.array(items, object)


def texts(draw, shape, longest=12):
    letters = list(ALPHABET)
    items = ["".join(draw.rng.choice(letters, draw.integer(0, longest))) for _ in range(int(np.prod(shape)))]
    return strings(*items).reshape(shape)


def pattern(draw, depth=3):
    form = draw.integer(0, 5) if depth else 0
    if form == 0:
        return draw.choice(ASSERTIONS if draw.chance(0.1) else ATOMS)
    a, b = pattern(draw, depth - 1), pattern(draw, depth - 1)
    group = draw.choice(["(", "(?:", "(?i:"])
    return [a + b, a + b, f"{group}{a}|{b}|c)", f"{group}{a}){draw.choice(REPEATS)}", f"{a}|{b}"][form - 1]


def tokenizer(x, **attributes):
    return single("Tokenizer", x, **MICROSOFT | {"mark": 0, "mincharnum": 1, "pad_value": "#"} | attributes)


def test_regex_full_match(client):
    for draw in draws(70):
        check(client, single("RegexFullMatch", texts(draw, [30, 5], 3), pattern=pattern(draw)), **ONCE)


def test_tokens_are_the_longest_matches(client):
    for draw in draws(70):
        settings = {"mark": draw.integer(0, 1), "mincharnum": draw.choice([1, 1, 2])}
        x = texts(draw, draw.choice([[9], [3, 2]]))
        check(client, tokenizer(x, tokenexp=f"({pattern(draw)})", **settings), **ONCE)


def test_tokens_between_separators(client):
    for draw in draws(30):
        separators = [draw.choice([" ", "[.]", r"\s+", "ab|a", "b*"]) for _ in range(draw.integer(1, 3))]
        settings = {"mark": draw.integer(0, 1), "mincharnum": draw.integer(1, 2)}
        check(client, tokenizer(texts(draw, [7]), separators=separators, **settings), **ONCE)


@pytest.mark.parametrize("way", [{"tokenexp": "."}, {"separators": [""]}, {"tokenexp": "x"}])
def test_characters_as_tokens_and_no_tokens(client, way):
    for draw in draws(4):
        check(client, tokenizer(texts(draw, [2, 3]), mark=draw.integer(0, 1), **way), **ONCE)


def test_work_that_takes_many_turns(client):
    x = strings("", "ab cd " * 100_000, "x", "é" * 300_000)
    check(client, tokenizer(x, tokenexp=r"\pL+", mark=1), **ONCE)
    check(client, single("StringSplit", x, outputs=2), **ONCE)
    check(client, single("RegexFullMatch", x, pattern="(ab|cd| )*"), **ONCE)


@pytest.mark.parametrize("costly", ["(a*)*b", "(a|aa)+b", "(?:a*b|a)*c"])
def test_a_pattern_that_would_backtrack_is_answered(client, costly):
    check(
        client, single("RegexFullMatch", strings("a" * 200_000), pattern=costly), [np.array([False])], **ONCE
    )


def test_a_search_in_one_huge_string_stops_at_its_deadline(client):
    graph = single("RegexFullMatch", strings("a" * 20_000_000), pattern="(a*){200}")
    with loaded(client, graph.typed_model()) as name, pytest.raises(inferd.Error) as raised:
        client.infer(name, graph.feeds, timeout=0.3)
    assert raised.value.code == "deadline_exceeded"


@pytest.mark.parametrize("flags", ["", "(?i)"])
def test_groups_of_characters_are_re2s(client, flags):
    x = strings(*"aksSK0_^-$+ \nßſ\u212a\u0378\x08中")
    groups = [r"\W", r"[\W^a]", r"[^\Ws]", r"[\D-]", r"\P{Lu}", r"\p{^Ll}", r"[^\P{^L}]", r"\pC", r"\PC"]
    for each in [*groups, "[[:punct:]]", "[[:^punct:]]", "[[:^upper:]-]", "[[:digit:]-a]"]:
        check(client, single("RegexFullMatch", x, pattern=flags + each), **ONCE)


def test_compiled_patterns_count_against_the_memory_limit(start_daemon):
    graph = single("RegexFullMatch", strings("a"), pattern="(?i)" + r"\pL" * 5000)
    with inferd.Client(start_daemon("--memory-limit", "32M").socket) as client:
        assert "memory" in refusal(client, graph)
        check(client, single("RegexFullMatch", strings("a"), pattern=r"(?i)\pL"), **ONCE)


def test_a_quadratic_search_for_tokens_is_stopped(client):
    assert "steps for each byte" in refusal(client, tokenizer(strings("a" * 20_000), tokenexp="a*b|a"))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("(a", 'lacks a ")"'),
        ("a)", "too many"),
        ("[a", 'lacks a "]"'),
        ("a**", "nothing to repeat"),
        ("a\\", "escape"),
        (r"(a)\1", "back reference"),
        ("a(?=b)", "lookahead"),
        (r"\p{Nothing}", "property"),
        ("a{1001}", "at most 1000"),
        ("((a{1000}){1000}){1000}", "limit of 32768 parts"),
        ("(" * 5000, "nested deeper"),
    ],
    ids=lambda each: each[:24],
)
def test_a_bad_pattern_is_refused(client, bad, cause):
    assert cause in refusal(client, single("RegexFullMatch", strings("a"), pattern=bad))


def test_string_split(client):
    for draw in draws(30):
        settings = {
            "delimiter": draw.choice([None, "", " ", "a", "ab"]),
            "maxsplit": draw.choice([None, 0, 1, 2]),
        }
        x = texts(draw, draw.choice([[1], [6], [2, 3]]), 20)
        check(client, single("StringSplit", x, outputs=2, **settings), **ONCE)


def test_string_concat(client):
    for draw in draws(10):
        shape = draw.shape(1, 2)
        check(
            client, single("StringConcat", texts(draw, shape), texts(draw, draw.broadcastable(shape))), **ONCE
        )


def test_string_normalizer(client):
    for draw in draws(30):
        settings = {
            "case_change_action": draw.choice(["NONE", "LOWER", "UPPER"]),
            "is_case_sensitive": draw.integer(0, 1),
            "stopwords": draw.choice([None, ["a", "B", "É", ""]]),
            "locale": draw.choice(["C", "C.UTF-8"]),
        }
        check(
            client,
            single("StringNormalizer", texts(draw, draw.choice([[1], [1, 40]]), 2), **settings),
            **ONCE,
        )


@pytest.mark.parametrize("dtype", ["object", "int32", "uint32", "int64", "float32", "float64"])
def test_murmur_hash(client, dtype):
    for draw in draws(3):
        x = texts(draw, [4, 5]) if dtype == "object" else draw.array([4, 5], dtype)
        settings = {"seed": draw.integer(0, 99), "positive": draw.integer(0, 1)}
        check(client, single("MurmurHash3", x, **MICROSOFT, **settings), **ONCE)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_tf_idf_of_strings(client, mode):
    for draw in draws(6):
        x = draw.rng.choice(strings("a", "b", "é", "", "other"), draw.choice([[30], [3, 9]]))
        settings = {
            "pool_strings": ["b", "é", "a", "b", "b", "b", "é", "a"],
            "ngram_counts": [0, 2],
            "ngram_indexes": range(5),
            "weights": [0.5, 1.0, 2.0, 3.0, 4.0],
            "min_gram_length": draw.integer(1, 2),
            "max_gram_length": 2,
            "max_skip_count": draw.integer(0, 2),
        }
        check(client, single("TfIdfVectorizer", x, mode=mode, **settings), **ONCE)
