"""--strict-readiness."""

import pytest

from support.small_models import save, scale
from support.web import call, factor_of, samples


def verdicts(daemon):
    """Whether each way to ask says ready."""
    return {
        call(daemon, "/v2/health/ready").status == 200,
        call(daemon, "/health").status == 200,
        daemon.ctl("ready").returncode == 0,
        samples(daemon)["inferd_ready"] == 1,
    }


@pytest.mark.parametrize("is_strict", [False, True])
def test_a_failed_model_makes_only_a_strict_daemon_unready(start_daemon, tmp_path, is_strict):
    save(scale(), tmp_path / "good.onnx")
    (tmp_path / "broken.onnx").write_text("junk")
    daemon = start_daemon("--models", tmp_path, f"--strict-readiness={str(is_strict).lower()}")
    daemon.wait_for_log("ready after")
    assert verdicts(daemon) == {not is_strict}
    assert call(daemon, "/v2/health/live").status == 200
    assert b"broken" not in call(daemon, "/v2/health/ready").body
    assert factor_of(daemon, "good") == 2

    save(scale(3), tmp_path / "broken.onnx")
    daemon.wait_until(lambda: verdicts(daemon) == {True}, "readiness once the file is mended")


def test_an_older_version_or_file_that_serves_keeps_it_ready(start_daemon, tmp_path):
    for version in "12":
        (tmp_path / "m" / version).mkdir(parents=True)
    save(scale(), tmp_path / "m/1/model.onnx")
    (tmp_path / "m/2/model.onnx").write_text("junk")
    swapped = save(scale(), tmp_path / "swapped.onnx")
    daemon = start_daemon("--models", tmp_path, "--strict-readiness")
    daemon.wait_for_log("ready after")
    swapped.write_text("junk")
    daemon.wait_for_log("its earlier file goes on serving")
    assert verdicts(daemon) == {True}


def test_a_lazy_model_counts_once_its_load_has_failed(start_daemon, tmp_path):
    (tmp_path / "m.onnx").write_text("junk")
    daemon = start_daemon("--models", tmp_path, "--strict-readiness", "--lazy")
    assert verdicts(daemon) == {True}
    assert factor_of(daemon, "m") is None
    assert verdicts(daemon) == {False}
