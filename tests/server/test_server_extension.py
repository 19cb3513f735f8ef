"""Opening, editing and copying files through the Jupyter server."""

import base64
import gzip
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import workbench as wb
from workbench.formats.wire.graph_pb2 import GraphDef
from workbench.formats.wire.saved_model_pb2 import MetaGraphDef, SavedModel
from workbench.jupyter.server import files, handlers
from workbench.jupyter.server.installation import find_lessons

TEXT = b'node { name: "a" op: "NoOp" }\nnode { name: "b" op: "Mystery" input: "^a" }\n'
GRAPH = GraphDef(node=[{"name": "a", "op": "NoOp"}], versions={"producer": 21})
META = MetaGraphDef(graph_def=GRAPH, meta_info_def={"tags": ["serve"]})
TRACE = b'[{"ph": "X", "name": "sort", "ts": 10, "dur": 2.5}]'
RENAME = {"type": "edit", "edit": {"kind": "rename", "node": "a", "name": "first"}}
ROUTES = [
    ("GET", "files/g.pbtxt", "read"),
    ("POST", "copies/g.pbtxt", "read"),
    ("POST", "copies/g.pbtxt", "write"),
    ("POST", "conversions/g.pbtxt", "read"),
    ("POST", "conversions/g.pbtxt", "write"),
    ("POST", "editors", "write"),
    ("POST", "editors/0", "write"),
    ("DELETE", "editors/0", "write"),
    ("POST", "lessons", "write"),
]


def open_editor(ask, path, content):
    return ask("POST", "editors", path=path, content=base64.b64encode(content).decode())


def edited(ask, path, content, command=RENAME):
    key = open_editor(ask, path, content)[1]["key"]
    return base64.b64decode(ask("POST", f"editors/{key}", command=command)[1]["content"])


@pytest.mark.parametrize(
    ("name", "content", "summary", "how"),
    [
        ("g.pbtxt", TEXT, "GraphDef, 2 nodes", "in place"),
        ("größe #1?.pb", GRAPH.SerializeToString(), "GraphDef, 1 node", "in place"),
        ("new.pbtxt", b"", "GraphDef, 0 nodes", "in place"),
        ("g.pbtxt", b'node { name: "#1" op: "NoOp" }', "GraphDef, 1 node", "in place"),
        ("g.pbtxt", TEXT + b"# A note.", "GraphDef, 2 nodes", "as a copy"),
        ("g.meta", META.SerializeToString(), "MetaGraphDef, 1 node", "as a copy"),
        ("misnamed.pb", META.SerializeToString(), "MetaGraphDef, 1 node", "as a copy"),
        (
            "s.pb",
            SavedModel(meta_graphs=[META]).SerializeToString(),
            "SavedModel, 1 node",
            "as a copy",
        ),
        ("t.trace.json", TRACE, "Trace, 1 span", None),
        ("t.trace.json.gz", gzip.compress(TRACE, mtime=0), "Trace, 1 span", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_viewed(ask, root, name, content, summary, how):
    (root / name).write_bytes(content)
    status, file = ask("GET", f"files/{name}")
    assert (status, file["summary"]) == (200, summary)
    assert (file["editing"] and file["editing"]["how"]) == how
    assert file["snapshot"]["kind"] == ("canvas" if how else "trace")


def test_run_metadata_is_a_trace_whatever_its_suffix(ask, root, corpus):
    for source in corpus.glob("traces/*.run_metadata.pb*"):
        (root / source.name).write_bytes(source.read_bytes())
        assert ask("GET", f"files/{source.name}")[1]["snapshot"]["kind"] == "trace"
    assert any(root.iterdir())


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("g.pbtxt", TEXT[:-9], "Line 2"),
        ("g.pb", b"PK\x03\x04", "zip archive"),
        ("g.meta", b"", "empty"),
        ("package.json", b'{"name": 1}', "traceEvents"),
        ("t.json.gz", gzip.compress(TRACE, mtime=0)[:-9], "damaged gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_explained(ask, root, name, content, reason):
    (root / name).write_bytes(content)
    status, answer = ask("GET", f"files/{name}")
    assert status == 400
    assert reason in answer["message"]


def test_sizes_are_limited(ask, root, monkeypatch):
    (root / "g.pbtxt").write_bytes(TEXT)
    monkeypatch.setattr(files, "MAX_EDITED_BYTES", 10)
    assert ask("GET", "files/g.pbtxt")[1]["editing"]["how"] == "not at all"
    assert open_editor(ask, "g.pbtxt", TEXT)[0] == 413
    monkeypatch.setattr(handlers, "MAX_FILE_BYTES", 10)
    status, answer = ask("GET", "files/g.pbtxt")
    assert status == 413
    assert "wb.load_graph" in answer["message"]


@pytest.mark.parametrize("path", ["absent.pbtxt", ".hidden.pbtxt", "../outside.pbtxt"])
def test_only_what_jupyter_serves_is_read(ask, root, path):
    for name in (".hidden.pbtxt", "../outside.pbtxt"):
        (root / name).write_bytes(TEXT)
    assert ask("GET", f"files/{path}")[0] == ask("POST", f"copies/{path}")[0] == 404


@pytest.mark.parametrize(("method", "route", "action"), ROUTES)
def test_every_route_asks_jupyter_for_leave(ask, root, method, route, action):
    (root / "g.pbtxt").write_bytes(TEXT)
    assert ask(method, route, token=None)[0] == 403
    ask.app.authorizer.forbidden = {(action, "contents")}
    assert ask(method, route)[0] == 403
    assert [path.name for path in root.iterdir()] == ["g.pbtxt"]


def test_the_server_answers_while_it_reads(ask, root, monkeypatch):
    (root / "g.pbtxt").write_bytes(TEXT)
    reading, done = threading.Event(), threading.Event()
    monkeypatch.setattr(handlers, "view_file", lambda *_: reading.set() or {"ok": done.wait(20)})
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(ask, "GET", "files/g.pbtxt")
        assert reading.wait(20)
        assert ask("GET", "files/absent.pb")[0] == 404
        done.set()
    assert slow.result() == (200, {"ok": True})


def test_an_edit_keeps_the_form_and_the_rest_of_the_file(ask, root):
    header = b"# Copyright Ada.\n# proto-message: GraphDef\n\n"
    extras = b'library { function { signature { name: "f" } } }\nversions { producer: 21 }\n'
    text = edited(ask, "misnamed.pb", header + TEXT + extras)
    assert text.startswith(header + b"node {")
    for kept in (b'name: "first"', b'"^first"', b'"Mystery"', b'name: "f"', b"producer: 21"):
        assert kept in text
    binary = GraphDef.FromString(edited(ask, "g.pb", GRAPH.SerializeToString()))
    assert ([node.name for node in binary.node], binary.versions.producer) == (["first"], 21)


def test_a_file_whose_last_node_was_deleted_opens_again(ask):
    assert open_editor(ask, "g.pbtxt", b"# Copyright Ada.\n")[0] < 300


def test_only_a_change_gives_new_content(ask):
    key = open_editor(ask, "g.pbtxt", TEXT)[1]["key"]
    taken = {"type": "edit", "edit": {"kind": "rename", "node": "absent", "name": "b"}}
    idle = {"type": "edit", "edit": {"kind": "take_back", "node": "a", "attr": "value"}}
    answers = [
        ask("POST", f"editors/{key}", command=command)[1]
        for command in (idle, taken, {"type": "form", "node": "a"}, {"type": "palette"})
    ]
    assert not any("content" in answer for answer in answers)
    _, refused, form, palette = (answer["documents"] for answer in answers)
    assert refused["editor"]["refusal"]
    assert form["editor"]["form"]["node"] == "a"
    assert "MatMul" in [entry["op"] for entry in palette["palette"]["entries"]]


@pytest.mark.parametrize("body", [{}, {"command": 1}, {"command": {"type": "run"}}])
def test_a_malformed_request_is_refused(ask, body):
    key = open_editor(ask, "g.pbtxt", TEXT)[1]["key"]
    assert ask("POST", f"editors/{key}", **body)[0] == 400
    assert ask("POST", "editors", path="g.pb", content="é")[0] == 400


def test_editors_are_closed_or_forgotten(ask):
    keys = [open_editor(ask, "g.pbtxt", TEXT)[1]["key"] for _ in range(files.MAX_EDITORS + 1)]
    oldest, closed, newest = keys[0], keys[1], keys[-1]
    ask("DELETE", f"editors/{closed}")
    statuses = [
        ask("POST", f"editors/{key}", command=RENAME)[0] for key in (oldest, closed, newest)
    ]
    assert statuses == [404, 404, 200]


@pytest.mark.parametrize(
    ("name", "saved", "start"),
    [
        ("g.pb", b"# Mine.\n" + TEXT, b"\n"),
        ("g.PBTXT", GRAPH.SerializeToString(), b"node {"),
        ("g.pbtxt", b"# Mine.\n" + TEXT, b"# Mine."),
    ],
)
def test_a_file_saved_under_another_name_takes_that_names_form(ask, root, name, saved, start):
    def convert(content):
        assert (
            ask("POST", f"conversions/{name}", content=base64.b64encode(content).decode())[0] == 200
        )
        return path.read_bytes()

    (path := root / name).write_bytes(saved)
    names = [node.name for node in wb.load_graph(path)]
    assert convert(b"another file's bytes") == saved
    assert convert(saved).startswith(start)
    assert [node.name for node in wb.load_graph(path)] == names


def test_a_meta_file_is_edited_only_as_a_copy(ask, root):
    content = META.SerializeToString()
    (root / "model.meta").write_bytes(content)
    status, answer = open_editor(ask, "model.meta", content)
    assert status == 400
    assert "Edit a copy" in answer["message"]
    copies = [ask("POST", "copies/model.meta")[1]["path"] for _ in range(2)]
    assert copies == ["model-graph.pb", "model-graph2.pb"]
    assert [node.name for node in wb.load_graph(root / copies[0])] == ["a"]
    assert (root / "model.meta").read_bytes() == content


@pytest.mark.parametrize("kept", [0, -1])
@pytest.mark.parametrize("folder", ["", "workbench-notebooks"])
def test_lessons_never_replace_a_users_copy(ask, root, folder, kept):
    mine = root / folder / find_lessons()[kept].name
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    assert root / ask("POST", "lessons")[1]["paths"][kept] == mine
    assert mine.read_text() == "mine"


def test_a_users_own_notebooks_are_no_lessons(tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    for name in ["10-last", "01-first-Copy1", "01-first", "0 notes", "Untitled"]:
        (tmp_path / "notebooks" / f"{name}.ipynb").touch()
    monkeypatch.setattr("workbench.jupyter.server.installation._PACKAGE", tmp_path / "workbench")
    assert [path.stem for path in find_lessons()] == ["01-first", "10-last"]


def test_lessons_are_copied(ask, root):
    paths = ask("POST", "lessons")[1]["paths"]
    assert paths[0] == "workbench-notebooks/01-power-iteration.ipynb"
    assert [(root / path).read_bytes() for path in paths] == [
        lesson.read_bytes() for lesson in find_lessons()
    ]
