"""The daemon's flags and config file."""

import json
import re
import signal
import subprocess

import pytest

from support.daemon_process import BUILD, ROOT
from support.small_models import save, scale
from support.web import call, factor_of, samples, wait_until_ready

LIMIT = "inferd_memory_limit_bytes"


def check(*flags):
    command = [BUILD / "inferd", "--check-config", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "config.json"


@pytest.mark.parametrize(
    ("flags", "fragment"),
    [
        (["--thread", "2"], 'did you mean "--threads"'),
        (["--threads"], "needs a value"),
        (["--threads", "--lazy"], "needs a value"),
        (["--max", "2"], "unknown flag"),
        (["-lazy"], 'did you mean "--lazy"'),
        (["--no-lazy=1"], "takes no value"),
        (["--no-threads"], "unknown flag"),
        (["--lazy=perhaps"], "--lazy"),
        (["--users=1"], "only in the config file"),
        (["--kernels", "mkl"], "auto|onednn|own"),
        (["--threads=0"], "--threads"),
        (["--precision", "f64"], "f32|bf16"),
        (["--memory-limit", "lots"], "--memory-limit"),
        (["--http", "::1:80"], "[::1]:8000"),
        (["--socket-mode", "999"], "octal"),
        (["model.onnx"], "write --models before it"),
    ],
)
def test_wrong_flags(flags, fragment):
    result = check(*flags)
    assert result.returncode == 2
    assert fragment in result.stderr


@pytest.mark.parametrize(
    ("text", "fragment"),
    [
        ('{\n  "threads": 2\n  "lazy": true\n}', "line 3, column 3"),
        ('{"memory_limt": "1G"}', 'did you mean "memory_limit"'),
        ('{"threads": 1, "threads": 2}', "given twice"),
        ('{"drain_delay": "soon"}', "drain_delay"),
        ('{"model_settings": {"m": {"priority": 10}}}', "priority"),
        ('{"model_settings": {"m": {"warmup": {"x": "1y2"}}}}', "line 1, column 43"),
        ('{"users": {"no such user": {}}}', "there is no user"),
        ('{"http_key_file": "absent"}', "key file"),
        ("[]", "expected an object"),
    ],
)
def test_wrong_files(file, text, fragment):
    file.write_text(text)
    result = check("--config", file)
    assert result.returncode == 1
    assert fragment in result.stderr


@pytest.mark.parametrize(
    ("encoding", "size", "expected"),
    [
        ("utf-8", "512M", 2**29),
        ("utf-8-sig", "2g", 2**31),
        ("utf-8", "1.5GiB", 3 * 2**29),
        ("utf-8-sig", "2 GB", 2**31),
    ],
)
def test_a_file_as_people_write_it(start_daemon, file, encoding, size, expected):
    save(scale(3), file.with_name("é.onnx"))
    text = f'// Mine\r\n{{\r\n\r\n "models": ["é.onnx",], /* here */\r\n "memory_limit": "{size}",\r\n}}'
    file.write_bytes(text.encode(encoding))
    daemon = start_daemon("--config", file)
    assert factor_of(daemon, "%C3%A9") == 3
    assert samples(daemon)[LIMIT] == expected


def test_flags_win(start_daemon, file):
    for name in ("from_file", "from_flag"):
        save(scale(), file.with_name(f"{name}.onnx"))
    file.write_text(json.dumps({"memory_limit": "1G", "threads": 3, "models": "from_file.onnx"}))
    daemon = start_daemon("--memory-limit=2G", "--config", file, "--models", file.with_name("from_flag.onnx"))
    assert (samples(daemon)[LIMIT], samples(daemon)["inferd_threads"]) == (2**31, 3)
    assert [each["name"] for each in call(daemon, "/v2/repository/index", b"").json] == ["from_flag"]


def test_reload(start_daemon, file):
    def reload(text, expected_log):
        file.write_text(text)
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log(expected_log)

    save(scale(), file.with_name("m.onnx"))
    file.write_text("{}")
    daemon = wait_until_ready(start_daemon("--config", file))
    reload(
        '{"models": "m.onnx", "http_max_body": "1K", "threads": 5}',
        '"threads" takes effect only after a restart',
    )
    daemon.wait_until(lambda: factor_of(daemon, "m") == 2, "the model")
    reload('{"models": ', "the old config stays in force")
    assert factor_of(daemon, "m") == 2
    assert call(daemon, "/v2/models/m/infer", b" " * 2000).fails(413, "http_max_body")


def test_the_page_has_every_flag_and_a_valid_example(file):
    page = (ROOT / "docs/operating/configuration.md").read_text()
    flags = re.findall(r"^  --([\w-]+)", check("--help").stdout, re.M)
    assert len(flags) > 20
    for flag in flags:
        assert f"`{flag.replace('-', '_')}`" in page or f"--{flag}" in page
    file.write_text(re.search(r"```jsonc\n(.*?)```", page, re.S)[1])
    result = check("--config", file, "--models", file.parent, "--socket", file.with_name("s"), "--http=0")
    assert result.returncode == 0, result.stderr
