"""Reloads that would lose something, and settings that cannot work on this host."""

import json
import os
import signal
import socket
import subprocess

import pytest

from support.daemon_process import BUILD
from support.small_models import save, scale
from support.web import call, factor_of, wait_until_ready

KEY = "a-key-for-this-test"
CONFIG = '// Ours\n{"models": ["m.onnx"], "http_key_file": "key", "model_settings": {"m": {"priority": 2}}}'
NO_BF16 = {"ONEDNN_MAX_CPU_ISA": "AVX2"}


@pytest.fixture
def file(tmp_path):
    save(scale(), tmp_path / "m.onnx")
    (tmp_path / "key").write_text(f"{KEY}\n")
    (tmp_path / "config.json").write_text(CONFIG)
    return tmp_path / "config.json"


@pytest.fixture
def daemon(start_daemon, file):
    started = start_daemon("--config", file, http=True)
    assert started.ctl("ready", "--wait=60").returncode == 0
    return started


def reload(daemon, path, text):
    """Returns what the log gained."""
    start = len(daemon.log())
    path.write_text(text)
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_until(lambda: any(end in daemon.log()[start:] for end in ("reloaded", "old config")), "it")
    return daemon.log()[start:]


def status_with(daemon, key):
    return call(daemon, "/v2/models/m", headers={"Authorization": f"Bearer {key}"} if key else {}).status


def inferd(*flags, **env):
    command = [BUILD / "inferd", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, env={**os.environ, **env})


def test_a_config_cut_anywhere_changes_nothing(daemon, file):
    for length in range(len(CONFIG)):
        assert "the old config stays in force" in reload(daemon, file, CONFIG[:length]), length
    assert (status_with(daemon, None), status_with(daemon, KEY)) == (401, 200)


@pytest.mark.parametrize(("text", "said"), [("", "is empty"), ("\n", "is empty"), (KEY[:3], "cut short")])
def test_a_cut_key_changes_nothing(daemon, file, text, said):
    assert said in reload(daemon, file.with_name("key"), text)
    assert (status_with(daemon, text.strip()), status_with(daemon, KEY)) == (401, 200)


@pytest.mark.parametrize("text", ["another", f"{KEY[:3]}\n"])
def test_a_key_can_be_replaced(daemon, file, text):
    reload(daemon, file.with_name("key"), text)
    assert (status_with(daemon, KEY), status_with(daemon, text.strip())) == (401, 200)


def test_no_reload_removes_the_key_or_changes_what_needs_a_restart(daemon, file):
    for _ in range(2):
        said = reload(daemon, file, '{"models": "m.onnx", "optimize": "none"}')
        assert '"http_key_file" takes effect only after a restart' in said
        assert '"optimize" takes effect only after a restart' in said
        assert (status_with(daemon, None), status_with(daemon, KEY)) == (401, 200)
    assert json.loads(daemon.ctl("load", "n", file.with_name("m.onnx"), "--json").stdout)["optimize"] == "all"


def test_a_misspelt_path_unloads_nothing(daemon, file):
    assert "cannot read the models" in reload(daemon, file, CONFIG.replace("m.onnx", "n.onnx"))
    assert status_with(daemon, KEY) == 200


def test_settings_for_no_model_suggest_the_nearest(start_daemon, file):
    said = 'model_settings names "digts", but there is no such model under --models; did you mean "digits"?'
    save(scale(), file.with_name("digits.onnx"))
    text = json.dumps({"models": "digits.onnx", "socket": "s", "model_settings": {"digts": {}, "digits": {}}})
    file.write_text(text)
    result = inferd("--config", file, "--check-config")
    assert (result.returncode, result.stderr.count("model_settings")) == (0, 1)
    assert said in result.stderr
    daemon = wait_until_ready(start_daemon("--config", file))
    daemon.wait_for_log(said)
    reload(daemon, file, text)
    daemon.wait_until(lambda: daemon.log().count(said) == 2, "the warning after a reload")


@pytest.mark.parametrize(
    "flags",
    [
        "--models=absent",
        "--admin-group=no-such-group",
        "--socket-group=no-such-group",
        "--socket=m.onnx",
        "--socket=m.onnx/s",
        "--socket=two/missing/s",
        "--socket=" + "s" * 120,
        "--http=127.0.0.1:{taken}",
    ],
)
def test_the_check_fails_as_the_start_does(file, flags, monkeypatch):
    monkeypatch.chdir(file.parent)
    with socket.create_server(("127.0.0.1", 0)) as other:
        flags = ["--socket=s", flags.format(taken=other.getsockname()[1])]
        check, start = inferd(*flags, "--check-config"), inferd(*flags)
    assert (check.returncode, start.returncode) == (1, 1)
    assert check.stderr.splitlines()[-1].split("error", 1)[1] in start.stderr


def test_the_check_creates_nothing(tmp_path):
    assert inferd("--socket", tmp_path / "new/s", "--check-config").returncode == 0
    assert not list(tmp_path.iterdir())


def test_the_check_beside_a_running_daemon_is_that_of_a_reload(daemon, file):
    flags = ["--config", file, "--socket", daemon.socket, f"--http={daemon.http_port}", "--check-config"]
    assert inferd(*flags).returncode == 0
    file.write_text("")
    result = inferd(*flags)
    assert (result.returncode, "the file is empty" in result.stderr) == (1, True)


def test_a_precision_that_the_cpu_lacks_is_reported_to_whoever_asked(start_daemon, file):
    said, model = "runs in f32, since this CPU has no bf16", file.with_name("m.onnx")
    flags = ["--models", model, "--precision=bf16", "--lazy"]
    assert said in inferd(*flags, "--socket", file.with_name("s"), "--check-config", **NO_BF16).stderr
    daemon = wait_until_ready(start_daemon(*flags, env=NO_BF16))
    daemon.wait_for_log(f"a model that names no precision {said}")
    [listed] = json.loads(daemon.ctl("list", "--json").stdout)
    assert (listed["state"], listed["precision"], listed["warning"]) == ("unloaded", "f32", said)
    assert factor_of(daemon, "m") == 2
    daemon.wait_for_log(f'model "m" {said}')
    assert said in daemon.ctl("load", "n", model, "--precision=bf16", "--json").stderr
    assert daemon.ctl("load", "n", model, "--precision=f32").stderr == ""
