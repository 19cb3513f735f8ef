"""The documents of a trace: its timeline, and each analysis of it."""

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

from workbench.views.documents import Device, Versioned

# Every painter of a timeline merges spans by these numbers: see `merged` in timeline.py.
NARROW_PIXELS = 2  # A span that is narrower joins its neighbours.
MERGED_PIXELS = 6  # The width of the bar that they make.

Grouping: TypeAlias = Literal["node", "op", "scope", "device", "line"]
Verdict: TypeAlias = Literal["faster", "slower", "within noise", "too few steps"]


class Lane(TypedDict):
    device: str
    label: str
    rows: int  # More than one if its spans nest or overlap.


class Activity(TypedDict):
    """What a span did, shared by all the spans that did the same."""

    lane: int
    name: str  # If it is empty, each span has its own in `names`, which also continues `detail`.
    kind: str
    detail: str
    direction: str
    nodes: list[str]
    timing: str
    nbytes: int | None
    cold: bool
    sender: NotRequired[int]  # For a tensor that crossed the network: the lane that it left.


class TimelineStep(TypedDict):
    step: int
    start: int
    end: int
    cold: bool


class Spans(TypedDict):
    """Columns with an item for each span, sorted by start. Times count from the first span."""

    activity: list[int]  # Indices into the timeline's `activities`.
    name: list[int]  # Indices into its `names`.
    row: list[int]
    step: list[int]
    start: list[int]
    duration: list[int]
    launch: NotRequired[list[int]]  # The span that queued each one, or -1.


class MemoryCurve(TypedDict):
    """One device's live bytes in one step. Each level holds from its time until the next."""

    device: str
    step: int
    times: list[int]
    bytes: list[int]
    peakTime: int
    peak: int  # An index into `peaks`.


class RoleBytes(TypedDict):
    role: str
    nbytes: int


class LiveTensor(RoleBytes):
    name: str
    nodes: list[str]


class Peak(TypedDict):
    nbytes: int
    during: str  # The span that reaches it. Empty if the step never goes above its start.
    fed: int  # The bytes of feeds, which are not counted.
    count: int  # How many buffers are alive. `tensors` has the largest.
    roles: list[RoleBytes]
    tensors: list[LiveTensor]


class MemoryRecord(TypedDict):
    curves: list[MemoryCurve]
    peaks: list[Peak]


class TimelineDocument(Versioned):
    devices: list[Device]
    lanes: list[Lane]
    activities: list[Activity]
    names: list[str]
    steps: list[TimelineStep]
    typical: NotRequired[int]  # The index in `steps` of the step that is shown first.
    spans: Spans
    memory: NotRequired[MemoryRecord]  # Another program's trace does not know its buffers.
    assumptions: NotRequired[list[str]]  # What the times rest on, if they are predicted.


class Refusal(TypedDict):
    refusal: str  # Why this trace cannot give that answer.


class OpsRow(TypedDict):
    name: str
    kind: str
    device: str
    timing: str
    calls: int
    total: int
    self: int
    median: int
    spread: int
    share: float | None
    nbytes: int
    gbPerS: float | None
    gflopPerS: float | None
    names: list[int] | None  # Of its spans, as indices into the document's. Null stands for any.


class OpsRows(TypedDict):
    rows: list[OpsRow]
    more: int


class Table(TypedDict):
    warm: OpsRows
    cold: OpsRows
    byStep: NotRequired[bool]  # A call is all of a row's work in one step, and not one span.


class Path(TypedDict):
    step: int
    verdict: str
    spans: list[tuple[int, str, str]]  # Each one's index in `names`, its kind and its device.


class OpsDocument(Versioned, total=False):
    """Until a Workbench's run has ended, it has only `run`."""

    run: int
    tables: dict[Grouping, Table | Refusal]
    path: Path | Refusal
    names: list[str]


class Roofs(TypedDict):
    flops: dict[str, float]  # By dtype. All rates are per second.
    bandwidth: float
    core_bandwidth: float


class RoofedDevice(Device):
    roofs: Roofs | None


class OpPoint(TypedDict):
    name: str
    device: str
    nodes: list[str]
    dtype: str
    intensity: float
    rate: float
    time: float
    timing: str
    cold: bool
    limit: Literal["arithmetic", "memory", "overhead", "neither"] | None  # Null without roofs.
    share: float | None


class RooflineDocument(Versioned, total=False):
    """Until a Workbench is asked for it, it has only `run`."""

    run: int
    refusal: str
    note: str | None  # Why there are no roofs.
    total: int  # How many ops there are. `points` has the slowest, the slowest first.
    devices: list[RoofedDevice]
    points: list[OpPoint]


class FindingEntry(TypedDict):
    kind: str  # A later version may add kinds.
    title: str
    advice: str
    cost: float  # For each step.
    share: float  # The same, as a part of the step's work.
    timing: str
    nodes: list[str]
    step: int  # The step that shows it.
    spans: list[tuple[int, int]]  # The start and duration of each span of the evidence.
    fix: str | None


class AppliedFix(TypedDict):
    label: str
    run: int  # The run that it was found in.


class FindingsDocument(Versioned, total=False):
    findings: list[FindingEntry]  # Absent until a run has ended.
    note: str | None  # Why there may be more.
    outdated: bool  # The graph or the session has changed since the run.
    applied: AppliedFix | None  # The latest fix.


class Side(TypedDict):
    label: str
    steps: int
    cold: bool
    timing: str
    band: tuple[float, float, float]  # A step's median time, between the ends of its noise.


class ComparedChange(TypedDict):
    text: str
    nodes: list[str]
    cost: float | None


class ComparedRow(TypedDict):
    name: str
    kind: str
    nodes: list[str]
    where: str
    before: float | None  # Null if that run had no such work.
    after: float | None
    verdict: Verdict


class Compared(TypedDict):
    before: int  # The runs' numbers.
    after: int
    headline: str
    verdict: Verdict
    agreement: NotRequired[Literal["identical", "close", "different", "unknown"]]
    values: NotRequired[str]  # How the fetched values differ, in words.
    sides: tuple[Side, Side]
    changes: list[ComparedChange]
    moreChanges: int
    rows: list[ComparedRow]
    moreRows: int
    peaks: str  # A sentence, or empty if no peak of memory changed.
    notes: list[str]


class RunLabel(TypedDict):
    number: int
    label: str


class CompareDocument(Versioned, total=False):
    runs: list[RunLabel]  # Oldest first.
    shown: Compared


class Predicted(TypedDict):
    time: float
    usesGpu: bool
    assumptions: list[str]
    timeline: TimelineDocument | None  # Null if it has too many spans to send.


class Measured(TypedDict):
    time: float
    warmSteps: int
    emulated: bool
    error: float | None  # As a share of the measured time. Null if the two cannot be compared.


class Alternative(TypedDict):
    name: str
    time: float


class PlacedGroup(TypedDict):
    nodes: list[str]
    names: str
    device: Device
    reason: str


class Suggested(TypedDict):
    headline: str
    method: str
    moves: list[str]
    time: float
    alternatives: list[Alternative]
    groups: list[PlacedGroup]
    moreGroups: int


class Figure(TypedDict):
    """A figure in plotly's own JSON."""

    data: list[dict[str, Any]]
    layout: dict[str, Any]


class Swept(TypedDict):
    verdicts: list[str]
    assumptions: list[str]
    figure: Figure
    varied: NotRequired[str]  # What the size is of.
    length: NotRequired[int]  # Older outputs have the varied axes' length in place of that.


class PredictionDocument(Versioned):
    on: bool
    gpu: str | None  # Null for the session's own devices.
    gpus: list[str]
    predicted: Predicted | None
    measured: Measured | None  # Only while the latest run is of the step that was predicted.
    share: float | None  # How far a search or a sweep has come, from 0 to 1, while there is one.
    suggestion: Suggested | None
    axes: NotRequired[list[str]]  # What a sweep could vary, once Sweep has been pressed.
    axis: NotRequired[int | None]  # The index of the one that it last did.
    sweep: Swept | None
    problem: str | None
