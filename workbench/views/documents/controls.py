"""The documents of widgets' state: a run and its values, the debugger, and the smaller widgets."""

from typing import Literal, NotRequired, TypeAlias, TypedDict

from workbench.views.documents import Device, Problem, Versioned

# A heat map has a letter for each cell. "a" and "y", the extremes, are `LEVELS` from the palest.
LEVELS = 12
PALEST = "m"
NAN = "!"
INFINITE = "*"

ClusterState: TypeAlias = Literal["stopped", "starting", "running", "stopping", "stopping others"]
IterationState: TypeAlias = Literal["ready", "playing", "paused", "converged", "failed"]


class Feed(TypedDict):
    tensor: str
    text: str  # Empty when the value is missing, or too large to type.
    revision: int  # Rises whenever the feed is set or refused.
    hint: str
    follows: str | None  # The output that replaces this feed after every step.


class SignatureDocument(Versioned):
    fetches: list[str]
    ends: NotRequired[list[str]]  # The fetches that nobody chose, kept while nothing reads them.
    feeds: list[Feed]


class ProgressDocument(Versioned):
    running: bool
    done: int
    total: int
    steps: int  # Steps run since the last reset.
    run: NotRequired[int]  # The number of the latest run, or 0 for none.
    jit: bool
    revision: int  # Rises whenever the step is planned again.
    planned: bool  # Something is fetched, and planning it raised no error.
    outdated: str | None  # What has changed since the last step.
    problem: Problem | None


class HandWorkDocument(Versioned):
    hasCell: bool  # The kernel knows which cell made the Workbench.
    edited: bool
    restored: bool  # Kept edits have just been laid on a graph that code built.
    waiting: bool  # Kept edits wait for a graph that the code has not built.
    aside: int  # How many other edited graphs the cell keeps.
    unreadable: str | None  # Why what the cell holds cannot be read.
    problem: str | None
    leftOut: list[str]  # The constants that the notebook cannot keep.


class Series(TypedDict):
    name: str
    points: list[float | None]  # Null where the value is not finite.


class Value(TypedDict):
    tensor: str
    node: str
    type: str
    cells: list[list[str]]  # The top left corner of the latest value.
    clipped: bool
    frames: NotRequired[list[str]]  # The cells at the last of `steps`, with a line for each row.
    steps: list[int]  # Empty for a tensor whose history is not kept.
    series: list[Series]


class ValuesDocument(Versioned):
    values: list[Value]


class Grid(TypedDict):
    cells: list[list[str]]  # In the array's own order.
    rows: list[str]  # Each row's index. Empty if there is one row.


class HeatMap(TypedDict):
    rows: list[str]  # A letter for each cell.
    scale: tuple[str, str]  # The values at the scale's two ends.
    levels: tuple[int, int]  # Their levels.
    note: str


class TensorSummary(TypedDict):
    name: str
    type: str
    nan: int
    infinite: int
    grid: NotRequired[Grid]  # A small tensor has this, and a large one the rest.
    heat: NotRequired[HeatMap]
    histogram: NotRequired[list[int]]
    statistics: NotRequired[list[tuple[str, str]]]


class DebugFrame(TypedDict):
    node: str
    op: str
    device: str
    source: str | None
    inputs: list[str]
    outputs: list[str]
    omitted: int  # How many more tensors it has.
    reason: str
    cause: str | None  # The node whose infinity led to this one's NaN.
    marks: list[tuple[str, int]]  # In each flattened tensor, the element behind the first NaN.


class DebugDocument(Versioned, total=False):
    active: bool
    busy: bool
    moves: int  # Counts the commands that have ended.
    breakpoints: list[str]
    problem: str | None
    # The rest come with the first command:
    order: list[str]  # The step's nodes, of which the first `ran` have run.
    ran: int
    at: str | None
    step: int  # From 0. It is `ahead` of the session's next step.
    ahead: int
    nan: list[str]
    infinite: list[str]
    note: str
    caveat: str  # How this differs from the session's own step.
    inherited: bool  # The NaN was there before the step began.
    frames: list[DebugFrame]
    tensors: list[TensorSummary]


class MatrixDocument(Versioned):
    text: str  # Exactly as it was typed, even if it was refused. So are the next two.
    tol: NotRequired[str]
    maxSteps: NotRequired[str]
    usualTol: NotRequired[str]  # What an empty `tol` stands for.
    description: str
    note: NotRequired[str]  # What was left out of a table.
    preset: str | None
    presets: list[str]
    devices: list[Device]
    device: str
    uploadLimit: int


class IterationDocument(Versioned):
    state: IterationState
    verdict: str  # Why the iteration ended.
    problem: str | None  # Why the last input was refused, or a step failed.
    refused: NotRequired[bool]  # The last input was refused, so these steps are not of it.
    steps: list[int]
    eigenvalues: list[float | None]  # Their real parts.
    isComplex: NotRequired[bool]
    residuals: list[float | None]
    estimate: str
    trail: list[list[float]] | None  # For a real 2 by 2 matrix: the first vectors, and the last.


class ClusterTask(TypedDict):
    number: int
    address: str
    alive: bool
    devices: list[Device]


class ClusterSession(TypedDict):
    number: int
    nodes: int
    version: NotRequired[int]
    steps: int


class ClusterDocument(Versioned):
    state: ClusterState
    startable: bool  # False in the display of a `wb.Cluster`, which cannot be started again.
    others: int  # How many other local clusters this kernel is running.
    problem: str | None
    target: str | None
    tasks: list[ClusterTask]
    total: int  # How many sessions are open. `sessions` has the newest of them.
    sessions: list[ClusterSession]


class DeviceStatus(Device):
    variableBytes: int | None  # Null if the server does not answer.


class SessionStatus(TypedDict):
    number: int
    names: list[str]  # The notebook's variables that hold it.
    nodes: int
    jit: bool
    constantBytes: int
    target: str | None  # The server's address, for a session that runs outside the kernel.
    devices: list[DeviceStatus]


class StatusDocument(Versioned):
    processBytes: int
    total: int  # How many sessions are open. `sessions` has the newest of them.
    sessions: list[SessionStatus]
