from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ExactArray(_message.Message):
    __slots__ = ("dtype", "shape", "content")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    dtype: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    content: bytes
    def __init__(self, dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., content: _Optional[bytes] = ...) -> None: ...

class Packed(_message.Message):
    __slots__ = ("json", "arrays")
    JSON_FIELD_NUMBER: _ClassVar[int]
    ARRAYS_FIELD_NUMBER: _ClassVar[int]
    json: str
    arrays: _containers.RepeatedCompositeFieldContainer[ExactArray]
    def __init__(self, json: _Optional[str] = ..., arrays: _Optional[_Iterable[_Union[ExactArray, _Mapping]]] = ...) -> None: ...

class OpenRequest(_message.Message):
    __slots__ = ("protocol", "soft_placement", "optimize", "jit", "scoped_allocator", "cpus", "gpus", "emulate", "threads")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    SOFT_PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    OPTIMIZE_FIELD_NUMBER: _ClassVar[int]
    JIT_FIELD_NUMBER: _ClassVar[int]
    SCOPED_ALLOCATOR_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    EMULATE_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    soft_placement: bool
    optimize: bool
    jit: bool
    scoped_allocator: bool
    cpus: int
    gpus: int
    emulate: bool
    threads: int
    def __init__(self, protocol: _Optional[int] = ..., soft_placement: bool = ..., optimize: bool = ..., jit: bool = ..., scoped_allocator: bool = ..., cpus: _Optional[int] = ..., gpus: _Optional[int] = ..., emulate: bool = ..., threads: _Optional[int] = ...) -> None: ...

class EditRequest(_message.Message):
    __slots__ = ("session_handle", "current_graph_version", "order", "changed", "restorable")
    class ChangedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Packed
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Packed, _Mapping]] = ...) -> None: ...
    SESSION_HANDLE_FIELD_NUMBER: _ClassVar[int]
    CURRENT_GRAPH_VERSION_FIELD_NUMBER: _ClassVar[int]
    ORDER_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    RESTORABLE_FIELD_NUMBER: _ClassVar[int]
    session_handle: str
    current_graph_version: int
    order: _containers.RepeatedScalarFieldContainer[str]
    changed: _containers.MessageMap[str, Packed]
    restorable: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, session_handle: _Optional[str] = ..., current_graph_version: _Optional[int] = ..., order: _Optional[_Iterable[str]] = ..., changed: _Optional[_Mapping[str, Packed]] = ..., restorable: _Optional[_Iterable[int]] = ...) -> None: ...

class StepRequest(_message.Message):
    __slots__ = ("session_handle", "feed", "fetch", "target", "value", "traced", "listening", "step_id")
    SESSION_HANDLE_FIELD_NUMBER: _ClassVar[int]
    FEED_FIELD_NUMBER: _ClassVar[int]
    FETCH_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    TRACED_FIELD_NUMBER: _ClassVar[int]
    LISTENING_FIELD_NUMBER: _ClassVar[int]
    STEP_ID_FIELD_NUMBER: _ClassVar[int]
    session_handle: str
    feed: _containers.RepeatedScalarFieldContainer[str]
    fetch: _containers.RepeatedScalarFieldContainer[str]
    target: _containers.RepeatedScalarFieldContainer[str]
    value: _containers.RepeatedCompositeFieldContainer[ExactArray]
    traced: bool
    listening: bool
    step_id: int
    def __init__(self, session_handle: _Optional[str] = ..., feed: _Optional[_Iterable[str]] = ..., fetch: _Optional[_Iterable[str]] = ..., target: _Optional[_Iterable[str]] = ..., value: _Optional[_Iterable[_Union[ExactArray, _Mapping]]] = ..., traced: bool = ..., listening: bool = ..., step_id: _Optional[int] = ...) -> None: ...

class SessionRequest(_message.Message):
    __slots__ = ("session_handle", "jit", "variables")
    class VariablesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: ExactArray
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[ExactArray, _Mapping]] = ...) -> None: ...
    SESSION_HANDLE_FIELD_NUMBER: _ClassVar[int]
    JIT_FIELD_NUMBER: _ClassVar[int]
    VARIABLES_FIELD_NUMBER: _ClassVar[int]
    session_handle: str
    jit: bool
    variables: _containers.MessageMap[str, ExactArray]
    def __init__(self, session_handle: _Optional[str] = ..., jit: bool = ..., variables: _Optional[_Mapping[str, ExactArray]] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("code", "message", "node", "notes")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    node: str
    notes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., node: _Optional[str] = ..., notes: _Optional[_Iterable[str]] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("failure", "placement_warnings", "activity", "value", "answer")
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    PLACEMENT_WARNINGS_FIELD_NUMBER: _ClassVar[int]
    ACTIVITY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    failure: Failure
    placement_warnings: _containers.RepeatedScalarFieldContainer[str]
    activity: Packed
    value: _containers.RepeatedCompositeFieldContainer[ExactArray]
    answer: Packed
    def __init__(self, failure: _Optional[_Union[Failure, _Mapping]] = ..., placement_warnings: _Optional[_Iterable[str]] = ..., activity: _Optional[_Union[Packed, _Mapping]] = ..., value: _Optional[_Iterable[_Union[ExactArray, _Mapping]]] = ..., answer: _Optional[_Union[Packed, _Mapping]] = ...) -> None: ...
