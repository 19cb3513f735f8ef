"""One file that holds a snapshot, its picture, and the views that explore it."""

import base64
import hashlib
import html
import os
from pathlib import Path
from string import Template

from workbench.base.files import as_path, write_atomically
from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.graph.graph import Graph
from workbench.trace.trace import Trace
from workbench.views.documents import as_json
from workbench.views.documents.snapshots import Snapshot
from workbench.views.outputs import snapshot_of
from workbench.views.picture import picture
from workbench.views.picture.svg import legal

_STATIC = Path(__file__).parent.parent / "static"
_PAGE = Path(__file__).with_name("page.html")
_OTHER_PICTURES = {".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf"}


def write_html(subject: Graph | Trace, path: str | os.PathLike[str]) -> None:
    write_page(snapshot_of(subject), path)


def write_svg(subject: Graph | Trace, path: str | os.PathLike[str]) -> None:
    write_picture(snapshot_of(subject), path)


def write_picture(snapshot: Snapshot, path: str | os.PathLike[str]) -> None:
    if as_path(path).suffix.lower() in _OTHER_PICTURES:
        raise InvalidArgumentError(
            f"to_svg writes SVG, which would not open as {as_path(path).name}. End the name in "
            ".svg. For a PNG, press the download button of a graph or timeline."
        )
    write_atomically(path, picture(snapshot).encode())


def write_page(snapshot: Snapshot, path: str | os.PathLike[str]) -> None:
    """The page's policy lets it load nothing, and run only the script whose hash it names."""
    # Inside a script, "<!--" can make a browser overlook the closing tag.
    script = _built("page.js").replace("<!--", r"\x3c!--")
    page = Template(_PAGE.read_text(encoding="utf-8")).substitute(
        title=html.escape(legal(as_path(path).stem)),
        picture=picture(snapshot),
        licences=html.escape(_built("THIRD-PARTY-LICENSES.txt")),
        snapshot=as_json(snapshot).replace("<", r"\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_atomically(path, page.encode())


def _built(name: str) -> str:
    try:
        return (_STATIC / name).read_text(encoding="utf-8")
    except FileNotFoundError:
        raise FailedPreconditionError(
            "Cannot write a page, because the views are not built. "
            "Run 'npm ci && npm run build' in extension/, or install the wheel."
        ) from None
