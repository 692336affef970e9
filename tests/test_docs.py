"""What the pages point to exists."""

import re

import pytest

from support.daemon_process import ROOT

MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@each_page
def test_named_sources_and_make_targets_exist(page):
    folders = "|".join(path.name for path in ROOT.iterdir() if path.is_dir() and path.name != "build")
    sources = re.findall(rf"`((?:{folders})/[a-z0-9_./-]*)`", page.read_text())
    assert [name for name in sources if not (ROOT / name).exists()] == []
    rules = "".join(path.read_text() for path in [ROOT / "Makefile", *ROOT.glob("mk/*.mk")])
    named = re.findall(r"(?m)(?:^|`|sudo )make ([a-z][a-z0-9-]*)(?=[ `]|$)", page.read_text())
    assert set(named) <= set(re.findall(r"(?m)^([a-z0-9-]+):", rules))


@pytest.mark.parametrize("name", ["architecture.md", "CONTRIBUTING.md"])
def test_named_functions_exist(name):
    (page,) = (page for page in PAGES if page.name == name)
    functions = set(re.findall(r"`(\w+)\(\)`", page.read_text()))
    sources = [path for folder in ("client", "daemon", "engine") for path in (ROOT / folder).rglob("*.[ch]")]
    code = "".join(path.read_text() for path in sources)
    assert functions
    assert functions - set(re.findall(r"\b(\w+)\)?\(", code)) == set()


def test_the_readme_lists_every_page():
    assert [page.name for page in MANUAL if str(page.relative_to(ROOT)) not in PAGES[0].read_text()] == []
