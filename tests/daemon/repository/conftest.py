"""Repositories of many small models, so that one daemon serves all the cases of a file."""

import pytest

from support.small_models import save
from support.text_models import parse
from support.web import wait_until_ready


@pytest.fixture(scope="module")
def serve_models(start_module_daemon, tmp_path_factory):
    def start(models):
        """`models` gives, for each name, a graph in ONNX's text form and the files beside its version."""
        root = tmp_path_factory.mktemp("repository")
        for name, (graph, files) in models.items():
            (root / name / "1").mkdir(parents=True)
            save(parse(f"g {graph}", 17), root / name / "1/model.onnx")
            for file, content in files.items():
                (root / name / file).write_bytes(content.encode() if isinstance(content, str) else content)
        return wait_until_ready(start_module_daemon("--models", root))

    return start
