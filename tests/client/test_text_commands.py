"""embed and rerank over the native protocol: Python, asyncio, C and inferctl."""

import asyncio
import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest

import inferd
from support.daemon_process import ROOT
from support.hub_models import EMBEDDER, RERANKER, TEXTS, WIDTH, assert_near, unit, write_trio

LINES = ["the ferry", "", "Größe", "left"]
C_PROGRAM = r"""
#include <inferd.h>
#include <stdio.h>

static void print(inferd_result *result, int count)
{
    for (int i = 0; i < count; i++)
        printf("%.9g ", ((const float *)inferd_result_output(result, 0)->data)[i]);
    inferd_result_free(result);
}

int main(int count, char **arguments)
{
    struct inferd_text_request request = {
        sizeof request, "embedder", .texts = (const char *[]){ "a\0 b", "the ferry" },
        .lengths = (size_t[]){ 4, 3 }, .count = 2,
    };
    inferd_client *client;
    inferd_result *result;

    if (inferd_connect(arguments[1], &client) || inferd_embed(client, &request, &result))
        return 1;
    print(result, 2 * WIDTH);
    request.model = "reranker";
    request.query = "left";
    if (inferd_rerank(client, &request, &result))
        return 2;
    print(result, 2);
}
"""


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return write_trio(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def server(start_module_daemon, folders):
    return start_module_daemon("--models", folders, http=True)


def test_python_embeds_and_reranks(server):
    with server.client() as client:
        vectors = client.embed("embedder", iter(TEXTS))
        assert vectors.dtype == np.float32
        assert_near(vectors, EMBEDDER.vectors(TEXTS))
        assert_near(client.embed("embedder", "a", prompt_name="query"), EMBEDDER.vectors(["left: a"])[0])
        assert_near(client.embed("embedder", TEXTS, dimensions=2), unit(vectors[:, :2]))
        assert_near(client.rerank("reranker", "a", TEXTS), RERANKER.scores("a", TEXTS))
        assert_near(client.rerank("reranker", "a", ["b"], raw_scores=True), RERANKER.logits("a", "b"))
        assert len(client.embed("embedder", [])) == len(client.rerank("reranker", "a", [])) == 0


def test_python_splits_a_list_that_one_request_cannot_hold(server):
    with server.client() as client:
        vectors = client.embed("embedder", ["a"] * 16384 + ["b"])
    assert vectors.shape == (16385, WIDTH)
    assert_near(vectors[-2:], EMBEDDER.vectors(["a", "b"]))


@pytest.mark.parametrize(
    ("model", "texts", "options", "code", "fragment"),
    [
        ("reranker", ["a"], {}, "invalid_argument", "it is a reranker"),
        ("embedder", ["a", 3], {}, "invalid_argument", "text 1 is int"),
        ("embedder", ["\ud800"], {}, "invalid_argument", "lone surrogate"),
        ("embedder", TEXTS, {"truncate": False}, "invalid_argument", "text 3"),
        ("embedder", ["a"] * 999, {"timeout": 1e-6}, "deadline_exceeded", "deadline"),
    ],
)
def test_a_failure_names_its_cause(server, model, texts, options, code, fragment):
    with server.client() as client, pytest.raises(inferd.Error, match=fragment) as failure:
        client.embed(model, texts, **options)
    assert failure.value.code == code


def test_asyncio_loads_a_folder_and_serves_many_callers(daemon, folders):
    async def main():
        async with inferd.AsyncClient(daemon.socket) as client:
            await client.load("e", folders / "embedder")
            await client.load("r", folders / "reranker")
            vectors = await asyncio.gather(*(client.embed("e", text) for text in TEXTS))
            scores = await client.rerank("r", "a", TEXTS)
            await asyncio.gather(client.unload("e"), client.unload("r"))
            return vectors, scores

    vectors, scores = asyncio.run(main())
    assert_near(vectors, EMBEDDER.vectors(TEXTS))
    assert_near(scores, RERANKER.scores("a", TEXTS))


def test_c_embeds_and_reranks_texts_of_given_lengths(server, tmp_path):
    flags = [f"-DWIDTH={WIDTH}", f"-I{ROOT}/client/include", f"-L{ROOT}/build", f"-Wl,-rpath,{ROOT}/build"]
    command = ["cc", "-xc", "-", *flags, "-linferd", "-o", tmp_path / "program"]
    subprocess.run(command, input=C_PROGRAM, text=True, check=True)
    printed = subprocess.check_output([tmp_path / "program", server.socket]).split()
    texts = ["a\0 b", "the"]
    expected = [*EMBEDDER.vectors(texts).ravel(), *RERANKER.scores("left", texts)]
    assert_near([float(number) for number in printed], expected)


def test_inferctl_loads_a_folder_and_embeds(daemon, folders, tmp_path):
    assert daemon.ctl("load", "e", folders / "embedder").returncode == 0
    described = " ".join(daemon.ctl("info", "e").stdout.split())
    assert 'text kind embedder max tokens 24 prompt query "left: "' in described
    expected = EMBEDDER.vectors(LINES)
    assert_near(json.loads(daemon.ctl("embed", "e", "--json", *LINES).stdout), expected)
    printed = daemon.ctl("embed", "e", input="\ufeff" + "\r\n".join(LINES) + "\r\n").stdout
    assert_near([json.loads(line) for line in printed.splitlines()], expected)
    assert daemon.ctl("embed", "e", "--out", tmp_path / "v.npy", input="\n".join(LINES * 100)).stderr == ""
    assert_near(np.load(tmp_path / "v.npy"), np.tile(expected, (100, 1)))
    assert "line 2: this is not UTF-8" in daemon.ctl("embed", "e", input="a\né", encoding="latin-1").stderr
    assert "neither model.onnx" in daemon.ctl("load", "x", tmp_path).stderr
    daemon.ctl("unload", "e")


def test_inferctl_reranks(server):
    best = np.argsort(-RERANKER.scores("a", LINES))[:2]
    ranked = json.loads(server.ctl("rerank", "reranker", "a", "--top", 2, "--json", *LINES).stdout)
    assert [(each["index"], each["text"]) for each in ranked] == [(index, LINES[index]) for index in best]
    assert server.ctl("rerank", "reranker", "a", *LINES).stdout.splitlines()[0].endswith(LINES[best[0]])


def test_inferctl_shows_progress_on_a_terminal(server):
    reader, terminal = pty.openpty()
    streams = {"capture_output": False, "stdout": subprocess.DEVNULL, "stderr": terminal}
    server.ctl("embed", "embedder", input="a\n" * 600, **streams)
    os.close(terminal)
    with open(reader, "rb", buffering=0) as screen:
        assert b"/600 texts" in screen.read(4096)


@pytest.mark.parametrize("over_http", [False, True])
@pytest.mark.parametrize("what", [["embedder"], ["reranker", "--query", "a"]])
def test_inferctl_benches_a_file_of_texts(server, tmp_path, what, over_http):
    (tmp_path / "texts").write_text("\n".join(LINES))
    options = ["--texts", tmp_path / "texts", "--batch", 2, "--seconds", 0.1, "--max-errors", 0]
    options += ["--url", server.url] * over_http
    with server.client() as client:
        before = client.stats()["requests"]["completed"]
        assert server.ctl("bench", *what, *options).returncode == 0
        assert client.stats()["requests"]["completed"] > before + 1
    assert "it is a classifier" in server.ctl("bench", "classifier", *options).stderr


def test_inferctl_benches_a_folder(daemon, folders):
    options = ["--texts", "-", "--seconds", 0.1, "--json"]
    assert json.loads(daemon.ctl("bench", folders / "embedder", *options, input="a").stdout)["answers"] > 0


def test_the_search_example_runs(server, tmp_path):
    texts = ["the ferry " * 6, "a b c " * 4, "left " * 11]
    (tmp_path / "page.md").write_text("# Boats\n\n" + "\n\n".join(texts))
    command = [sys.executable, ROOT / "demo/search_docs.py", tmp_path, "ferry"]
    printed = subprocess.check_output(command, env={**os.environ, "INFERD_SOCKET": server.socket}, text=True)
    scores = RERANKER.scores("ferry", texts)
    assert printed.startswith(
        f"{scores.max():.3f}  page.md: Boats\n       {texts[scores.argmax()].strip()}\n"
    )
