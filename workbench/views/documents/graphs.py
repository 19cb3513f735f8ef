"""The documents of a graph: its drawing, its passes, its code and its editor."""

from typing import Literal, NotRequired, TypeAlias, TypedDict

from workbench.views.documents import Device, Problem, Versioned

# The limits of the rule by which the canvas and the picture fold a graph: see picture/folding.py.
DEEPEST_SCOPE = 24
SHORTEST_SERIES = 12
MAX_TUCKED = 3  # constants beside one node

Position: TypeAlias = tuple[float, float]  # A node's top left corner on the canvas.
Mark: TypeAlias = Literal["added", "removed", "rewritten", "rewired", "in place"]
Form: TypeAlias = Literal["graph", "python", "loops", "llvm", "assembly", "cuda"]


class Output(TypedDict):
    tensor: str
    dtype: str
    shape: str


class Port(TypedDict):
    name: str  # Such as "a", or "values[1]" for an item of a list.
    tensor: str | None  # Null while nothing is connected.


class NodeChange(TypedDict):
    stage: str
    result: str
    reason: str


class GraphNode(TypedDict):
    name: str
    op: str
    literal: str | None  # The value of a small constant that nobody named, shown as its name.
    inputs: list[str]
    outputs: list[Output]
    attrs: dict[str, str]
    requested: str  # The device that it asks for.
    obstacle: str | None  # Why it can be drawn but not run.
    source: str | None
    device: str | None
    reason: str  # Why it is on that device.
    pruned: bool  # The step does not need it.
    fate: str | None  # Why it has no work left: "folded", "simplified", "merged" or "replaced".
    changes: list[NodeChange]
    cluster: str | None  # The cluster inside whose outline it is drawn.
    fusion: str  # With the JIT on, why it is not one of a cluster's ops.
    # Only in the drawing of a pass:
    origins: NotRequired[list[str]]  # The user's nodes that it stands for.
    mark: NotRequired[Mark | None]  # What the pass did to it.
    # For the editor. In a large graph, only the nodes that were worked on have these:
    position: NotRequired[Position | None]  # Null leaves it to the layout.
    ports: NotRequired[list[Port]]  # An edit names a port by its index here.
    grows: NotRequired[bool]  # It takes a list: connecting to the port after the last adds an item.
    unfinished: NotRequired[bool]  # It lacks an input or an attr, or they do not fit.
    waiting: NotRequired[bool]  # It is unfinished only because one of its inputs is.


class GraphEdge(TypedDict):
    source: str
    target: str
    shape: str | None  # Null for a control edge, which carries no tensor.
    nbytes: int | None
    crosses: bool  # Its ends are on different devices.
    copies: bool  # It is the first to take its tensor there. Later edges share its copy.
    gone: NotRequired[bool]  # In the drawing of a pass: the pass removed it.


class GraphDocument(Versioned):
    devices: list[Device]
    nodes: list[GraphNode]  # In topological order, but for the cycles that a file may hold.
    edges: list[GraphEdge]
    help: dict[str, str]  # By op.
    views: NotRequired[list[str]]  # Those of its ops whose result has no memory of its own.


class Note(TypedDict):
    nodes: list[str]
    result: str
    reason: str


class BufferField(TypedDict):
    tensor: str
    offset: int
    nbytes: int


class BufferLayout(TypedDict):
    name: str
    device: str
    dtype: str
    count: int  # Of all its fields, though `fields` may hold only the first.
    nbytes: int
    used: int
    fields: list[BufferField]


class Stage(TypedDict):
    name: str
    purpose: str
    hint: str  # How to give it something to do.
    graph: GraphDocument
    notes: list[Note]
    moreNotes: int
    buffers: list[BufferLayout]
    moreBuffers: int


class StageCounts(TypedDict):
    name: str
    counts: dict[Mark, int]


class PassesDocument(Versioned):
    stages: list[StageCounts]
    shown: Stage | None


class Listing(TypedDict):
    cluster: str | None  # Null for the plan, and for the graph's own Python.
    form: Form
    shapes: list[str]
    text: str
    moreLines: int


class ClusterSize(TypedDict):
    name: str
    size: int


class CodeDocument(Versioned):
    clusters: list[ClusterSize]
    planned: NotRequired[bool]  # There is a step, and so a plan to show.
    refusal: NotRequired[str | None]  # Why the graph cannot be written as Python.
    shown: Listing | None


class Refused(TypedDict):
    """What was typed for an attr or a value, and why the graph does not have it."""

    message: str
    text: NotRequired[str]
    cells: NotRequired[list[list[str]]]
    cell: NotRequired[list[int]]  # The row and column of the fault, if it is in one cell.


class Field(TypedDict):
    attr: str
    kind: Literal["flag", "choice", "text"]  # A flag's text is "true" or "false".
    text: str
    choices: list[str]
    hint: str  # What to type, for the box's placeholder.
    refused: NotRequired[Refused]


class ValueForm(TypedDict):
    """A constant's value, or a variable's first one."""

    shape: str  # Such as "2, 2": the generators' first suggestion.
    cells: list[list[str]] | None  # Null if it is too large. A vector is one row.
    text: str  # As a list to type over. Empty if it is too large.
    limit: int  # The most rows, and the most columns, that a grid has.
    generators: list[str]
    refused: NotRequired[Refused]
    note: NotRequired[str]  # What was left out of the table from which it was pasted.


class NodeForm(TypedDict):
    node: str
    id: str  # It stays the same when the node is renamed.
    fields: list[Field]
    value: ValueForm | None


class GalleryEntry(TypedDict):
    name: str
    title: str
    description: str


class EditorDocument(Versioned):
    revision: int  # Rises with every edit, refused or not.
    answered: int  # The highest ticket so far.
    undo: str | None  # What Undo would take back, such as "add MatMul".
    redo: str | None
    refusal: Problem | None  # Why the last edit was refused.
    made: list[str]  # The nodes that the last edit made, to select.
    renamed: dict[str, str]  # The nodes that the last edit renamed: new names by old.
    gallery: list[GalleryEntry]
    form: NodeForm | None


class PaletteEntry(TypedDict):
    op: str
    help: str
    aliases: list[str]  # Other words to find it by, such as "divide" and "/".
    family: str  # Entries of one family are together.
    inputs: list[str]


class PaletteDocument(Versioned):
    entries: list[PaletteEntry]
