"""Unmodified libraries give their usual embeddings when `python -m inferd exec` sends them to the daemon."""

import json
import os
import socket
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from embedders import LIBRARIES
from huggingface_hub import hf_hub_download

from zoo import MODELS
from zoo.compare import MAX_RELATIVE_ERROR, relative_error

HERE = Path(__file__).parent
THROUGH_DAEMON = [sys.executable, "-m", "inferd", "exec", "--strict", "--"]
FILES = ["config.json", "modules.json", "1_Pooling/config.json", "sentence_bert_config.json"]
FILES += ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Names a folder laid out as all three libraries expect, and keeps them off the network."""
    folder = tmp_path_factory.mktemp("minilm")
    for name in FILES:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).symlink_to(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", name))
    (folder / "model.onnx").symlink_to(MODELS["minilm"].path)
    return {**os.environ, "MINILM": str(folder), "HF_HUB_OFFLINE": "1"}


def embed(library, environment, wrapper=()):
    command = [*wrapper, sys.executable, HERE / "embedders.py", library]
    return np.array(json.loads(subprocess.check_output(command, env=environment).splitlines()[-1]))


@pytest.fixture(scope="module")
def usual(environment):
    """A library's embeddings with ONNX Runtime."""
    return cache(lambda library: embed(library, environment))


def answered(daemon):
    with daemon.client() as client:
        return client.stats()["requests"]["completed"]


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_library_gives_its_usual_embeddings(start_daemon, environment, usual, library):
    daemon = start_daemon()
    embeddings = embed(library, environment | {"INFERD_SOCKET": daemon.socket}, THROUGH_DAEMON)
    assert relative_error([embeddings], [usual(library)]) <= MAX_RELATIVE_ERROR
    assert answered(daemon) == 1


@pytest.mark.parametrize("flags", [[], ["--preload"]], ids=["plain", "preload"])
def test_gunicorns_workers_share_the_daemon(start_daemon, environment, usual, flags):
    daemon, requests = start_daemon(), 24

    def fetch(port):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}", timeout=240) as reply:
            return np.array(json.load(reply))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [*THROUGH_DAEMON, sys.executable, "-m", "gunicorn", "--workers=3", "--timeout=240", *flags]
        command += [
            f"--bind=fd://{listener.fileno()}",
            f"--chdir={HERE}",
            'embedders:application("fastembed")',
        ]
        env = environment | {"INFERD_SOCKET": daemon.socket}
        with subprocess.Popen(command, env=env, pass_fds=[listener.fileno()]) as gunicorn:
            try:
                with ThreadPoolExecutor(6) as pool:
                    replies = list(pool.map(fetch, [listener.getsockname()[1]] * requests))
            finally:
                gunicorn.terminate()
    assert relative_error(replies, [usual("fastembed")] * requests) <= MAX_RELATIVE_ERROR
    assert answered(daemon) == requests
