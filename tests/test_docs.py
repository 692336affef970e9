"""What the pages point to exists, and the README's example runs."""

import re
import subprocess
import sys

import onnx.parser
import pytest

from support.daemon_process import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@each_page
def test_named_sources_and_make_targets_exist(page):
    folders = "|".join(path.name for path in ROOT.iterdir() if path.is_dir() and path.name != "build")
    sources = re.findall(rf"`((?:{folders})/[a-z0-9_./-]*)`", page.read_text())
    assert [name for name in sources if not (ROOT / name).exists()] == []
    rules = "".join(path.read_text() for path in [ROOT / "Makefile", *ROOT.glob("mk/*.mk")])
    named = re.findall(r"(?m)(?:^|`|sudo )make ([a-z][a-z0-9-]*)(?=[ `]|$)", page.read_text())
    assert set(named) <= set(re.findall(r"(?m)^([a-z0-9-]+):", rules))


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_the_readmes_example_runs(start_daemon, tmp_path, monkeypatch):
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    graph = "g (float[N, 3, H, W] x) => (float[N, 3, H, W] y) { y = Sigmoid(x) }"
    onnx.save(onnx.parser.parse_model(f"{header} {graph}"), tmp_path / "model.onnx")
    monkeypatch.setenv("INFERD_SOCKET", start_daemon("--models", tmp_path / "model.onnx").socket)
    example = re.search(r"(?ms)^```python\n(.*?)^```", PAGES[0].read_text())[1]
    assert "0.5" in subprocess.check_output([sys.executable, "-c", example], text=True)
