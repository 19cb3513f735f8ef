"""A snapshot: all the documents of one view, so that it can be drawn without Python."""

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

from workbench.views.documents import Versioned, controls, graphs, traces

MIME_TYPE = "application/vnd.dataflow-workbench+json"
SNAPSHOT_VERSION = 1
MAX_UNPACKED_BYTES = 64_000_000  # The reader refuses more.

Kind: TypeAlias = Literal["canvas", "timeline", "trace", "workbench", "power-iteration", "cluster"]


class Documents(TypedDict, total=False):
    """A view's documents, by name. Each kind of view has some of them."""

    graph: graphs.GraphDocument
    passes: graphs.PassesDocument
    code: graphs.CodeDocument
    editor: graphs.EditorDocument
    palette: graphs.PaletteDocument
    timeline: traces.TimelineDocument
    ops: traces.OpsDocument
    roofline: traces.RooflineDocument
    findings: traces.FindingsDocument
    compare: traces.CompareDocument
    prediction: traces.PredictionDocument
    signature: controls.SignatureDocument
    progress: controls.ProgressDocument
    hand_work: controls.HandWorkDocument
    values: controls.ValuesDocument
    debug: controls.DebugDocument
    matrix: controls.MatrixDocument
    iteration: controls.IterationDocument
    cluster: controls.ClusterDocument


class Answer(TypedDict):
    """What Python would have answered to a command that only asks for a document."""

    ask: dict[str, Any]  # The command. Its "type" is the document's name.
    document: Versioned


class Snapshot(Versioned):
    kind: Kind
    documents: Documents
    selection: NotRequired[list[str]]
    answers: NotRequired[list[Answer]]
    omitted: NotRequired[list[str]]  # A sentence for each thing that was too large to save.


class Stored(Versioned):
    """A snapshot as a notebook holds it."""

    kind: Kind
    model: str | None  # The id of the widget model that shows it live, while there is one.
    packed: str  # The snapshot, as gzipped JSON in base64.


class FileEditing(TypedDict):
    how: Literal["in place", "as a copy", "not at all"]
    why: str  # Empty for a graph that can be edited in place.


class ViewedFile(TypedDict):
    """A file that JupyterLab has opened in a tab of its own."""

    snapshot: Snapshot
    summary: str  # Such as "GraphDef as text, 12 nodes".
    editing: FileEditing | None  # Null for a trace.


class EditorAnswer(TypedDict):
    """What the server's editor of a file answers to a command."""

    documents: Documents  # Those that changed.
    content: NotRequired[str]  # The whole file in base64, if the command changed it.
