"""--model-name."""

import pytest

from support.daemon_process import DaemonError
from support.hub_models import write_trio
from support.small_models import save, scale
from support.web import call, factor_of, wait_until_ready


def lay_out(root, *files):
    """The first file multiplies by 2, the next by 3."""
    for factor, file in enumerate(files, 2):
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        save(scale(factor), root / file)


def names(daemon):
    return [model["name"] for model in call(daemon, "/v2/repository/index", b"").json]


@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("", ["model.onnx"]),
        ("", ["model.onnx", "model_quantized.onnx"]),
        ("", ["resnet.onnx"]),
        ("", ["onnx/model.onnx"]),
        ("", ["2/model.onnx", "1/model.onnx"]),
        ("a.onnx", ["a.onnx", "b.onnx"]),
    ],
)
def test_the_one_model_takes_the_name(start_daemon, tmp_path, path, files):
    lay_out(tmp_path, *files)
    daemon = start_daemon("--models", tmp_path / path, "--model-name", "iris")
    assert factor_of(daemon, "iris") == 2
    assert names(daemon) == ["iris"]
    save(scale(7), tmp_path / files[0])
    daemon.wait_until(lambda: factor_of(daemon, "iris") == 7, "the new file")


def test_a_hub_folder_takes_the_name_and_keeps_its_tokeniser(start_daemon, tmp_path):
    daemon = start_daemon("--models", write_trio(tmp_path) / "embedder", "--model-name", "search")
    assert call(daemon, "/v1/embeddings", {"model": "search", "input": "a"}).status == 200


def test_a_repository_keeps_its_own_names(start_daemon, tmp_path):
    lay_out(tmp_path, "a/1/model.onnx", "b/1/model.onnx")
    daemon = wait_until_ready(start_daemon("--models", tmp_path, "--model-name", "iris"))
    assert names(daemon) == ["a", "b"]
    daemon.wait_for_log('no model is named "iris"')


def test_an_empty_folder_is_a_failed_model_until_the_file_comes(start_daemon, tmp_path):
    daemon = start_daemon("--models", tmp_path, "--model-name", "iris", "--strict-readiness")
    daemon.wait_for_log("holds no ONNX file")
    assert call(daemon, "/v2/health/ready").status == 503
    lay_out(tmp_path, "model.onnx")
    assert factor_of(wait_until_ready(daemon), "iris") == 2


@pytest.mark.parametrize(
    ("paths", "name", "message"),
    [(0, "a", "exactly one path"), (2, "a", "not 2"), (1, "a" * 256, "255 bytes")],
)
def test_mistakes_stop_the_start(start_daemon, tmp_path, paths, name, message):
    with pytest.raises(DaemonError, match=message):
        start_daemon(*["--models", tmp_path] * paths, "--model-name", name)
