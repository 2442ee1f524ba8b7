"""The manual's examples run, its links lead somewhere, and it names every setting."""

import re
from pathlib import Path

import pytest

from longthread import Longthread, Settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"(?<!-->\n)^```python\n(.*?)^```$", re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [(to, at) for to, at in links(page) if not to.exists() or (at and at not in anchors(to))] == []


@pytest.mark.model
@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_python_examples_run(page, tmp_path, monkeypatch, open_lt, serve, upstream, real_embedder):
    """A page's examples run in turn, as one program. A comment on the line above one says why it cannot."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LONGTHREAD_DATA_DIR", str(tmp_path / "default"))
    text, names = page.read_text(), {}
    if any(":8765" in code for code in EXAMPLE.findall(text)):
        url = serve(open_lt("served", embedder=real_embedder, upstream_url=upstream.url))
        text = re.sub(r"http://(127\.0\.0\.1|localhost):8765", url, text)
    try:
        for example in EXAMPLE.finditer(text):
            lines_above = "\n" * text.count("\n", 0, example.start(1))
            exec(compile(lines_above + example[1], page, "exec"), names)
    finally:
        for each in names.values():
            if isinstance(each, Longthread):
                each.close()


def test_the_readme_leads_to_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {to for to, _ in links(PAGES[0])}


def test_every_setting_is_described():
    described = (ROOT / "docs/settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in described] == []
