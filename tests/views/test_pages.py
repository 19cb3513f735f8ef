"""The file that `to_html` writes. tests/browser/test_exported_pages.py opens it."""

import base64
import hashlib
import json
from html.parser import HTMLParser

import pytest

import workbench as wb
from workbench.views import html
from workbench.views.outputs import snapshot_of


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], {}
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if data.strip():
            tag, attrs = self.tags[-1]
            self.texts[attrs.get("type", tag)] = data


@pytest.fixture
def static(tmp_path, monkeypatch):
    monkeypatch.setattr(html, "_STATIC", tmp_path)
    (tmp_path / "page.js").write_text('alert("<!-- $title")')
    (tmp_path / "THIRD-PARTY-LICENSES.txt").write_text("Copyright <somebody>")
    return tmp_path


@pytest.fixture
def graph():
    with wb.Graph() as graph:
        wb.constant([1, 2], name="c")
    return graph


def test_a_page_holds_its_picture_its_licences_and_a_policy_for_its_script(static, graph):
    graph.to_html(static / "a&b.html")
    page = Page(static / "a&b.html")
    assert (page.texts["title"], page.texts["pre"]) == ("a&b", "Copyright <somebody>")
    assert any(attrs.get("aria-label") == "A graph of 1 node." for _, attrs in page.tags)
    assert page.texts["module"] == r'alert("\x3c!-- $title")'
    digest = base64.b64encode(hashlib.sha256(page.texts["module"].encode()).digest()).decode()
    (policy,) = (attrs["content"] for _, attrs in page.tags if "http-equiv" in attrs)
    assert policy.startswith(f"default-src 'none'; script-src 'sha256-{digest}';")


def test_a_name_cannot_end_the_script_that_holds_it(static, graph):
    whole = snapshot_of(graph)
    whole["documents"]["graph"]["nodes"][0]["name"] = "</script><img><!--\ud800"
    html.write_page(whole, static / "page.html")
    page = Page(static / "page.html")
    assert json.loads(page.texts["application/json"]) == whole
    assert "img" not in dict(page.tags)


def test_without_built_views_the_old_file_is_kept(static, graph):
    (static / "page.js").unlink()
    (static / "old.html").write_text("old")
    with pytest.raises(wb.errors.FailedPreconditionError, match="npm run build"):
        graph.to_html(static / "old.html")
    assert (static / "old.html").read_text() == "old"


@pytest.mark.parametrize("write", ["to_html", "to_svg"])
def test_a_missing_folder_is_named(static, graph, write):
    with pytest.raises(wb.errors.NotFoundError, match="create its folder"):
        getattr(graph, write)(static / "nowhere/file")
