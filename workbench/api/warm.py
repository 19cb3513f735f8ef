"""The warm path: a step that has run before goes straight to its plan's function.

Resolving names and finding a plan take several times as long as a small op. So after its first
run, a step is kept under the caller's own tensors and names, and they are not looked at again.
Nothing here changes what a step does. Whenever the shortcut may not be right, the step goes through
`Session.run` as it is written: after an edit, under a tracer, or with arrays on a GPU.
"""

import functools
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar, cast

from workbench.base.cache import BoundedCache
from workbench.devices.handover import card_of
from workbench.passes.lowering import Request
from workbench.runtime.arguments import (
    LEAVES,
    as_dict,
    check_feed_count,
    flatten,
    request_for,
    unflatten,
)
from workbench.runtime.executor import MAX_PLANS
from workbench.runtime.plan import ignoring_float_errors
from workbench.trace.tracer import running as tracers

_NO_TARGETS = ()
_Run = TypeVar("_Run", bound=Callable[..., Any])


class Kept:
    """What a session keeps under the caller's own tensors and names."""

    def __init__(self) -> None:
        self.steps = BoundedCache[Hashable, Callable[..., Any]](MAX_PLANS)
        self.requests = BoundedCache[Hashable, tuple[int, Request]](MAX_PLANS)
        """With the graph's edit count. These are for steps that cannot take the shortcut."""


def known_request(session: Any, fetches: Any, feeds: Iterable[Any], targets: Any) -> Request:
    """`request_for`, worked out again only after an edit."""
    session.executor.check_open()
    graph, key = session.graph, (tuple(flatten(fetches)), tuple(feeds), tuple(flatten(targets)))
    known: tuple[int, Request] | None = session.kept.requests.get(key)
    if known is None or known[0] != graph.store.edits:
        with graph.store.lock:
            request = request_for(graph, fetches, feeds, targets)
            known = session.kept.requests[key] = graph.store.edits, request
    return known[1]


def warm_step(
    run: Callable[..., Any],
    session: Any,
    fetches: Any,
    feeds: Sequence[Any],
    targets: Any,
    on_device: bool = False,
) -> Callable[..., Any]:
    """One kind of step, as a function of the fed values. `run` is the plain `Session.run`."""
    executor = session.executor
    store, find = executor.graph.store, executor.warm.get
    key, count, is_single = object(), len(feeds), isinstance(fetches, LEAVES)
    fetches, targets = unflatten(fetches, iter(flatten(fetches))), flatten(targets)  # copies
    is_flat = type(fetches) is list and all(isinstance(fetch, LEAVES) for fetch in fetches)

    def step(*values: Any) -> Any:
        shortcut = find(key)
        if shortcut is None or shortcut.edits != store.edits or tracers or len(values) != count:
            return plain_step(values)
        try:
            results = ignoring_float_errors().run(shortcut.function, *values)
        except Exception as error:
            # Looking for GPU arrays would slow every step. A plan for host arrays refuses them
            # before any node runs, so they are looked for only then.
            if not any(map(card_of, values)):
                shortcut.fail(error, values)
        else:
            if is_single:
                return results[0]
            return results if is_flat else unflatten(fetches, iter(results))
        return plain_step(values)

    def plain_step(values: Sequence[Any]) -> Any:
        edits, request = store.edits, known_request(session, fetches, feeds, targets)
        check_feed_count(request, values)
        fed = dict(zip(feeds, values, strict=True))
        result = run(session, fetches, fed, targets=targets, on_device=on_device)
        if not (on_device or tracers):
            executor.keep_warm(key, request, edits)
        return result

    return step


def warm_path(run: _Run) -> _Run:
    """Make `Session.run` keep a `warm_step` for each set of fetches, feeds and targets."""

    @functools.wraps(run)
    def run_warm(
        self: Any, fetches: Any, feeds: Any = None, *, targets: Any = (), on_device: bool = False
    ) -> Any:
        if on_device:
            return run(self, fetches, feeds, targets=targets, on_device=on_device)
        if type(feeds) is not dict:
            feeds = as_dict(feeds)
        is_single = isinstance(fetches, LEAVES)
        if is_single and targets is _NO_TARGETS:  # the commonest call has the cheapest key
            key: Hashable = (fetches, *feeds)
        else:
            key = (is_single, tuple(flatten(fetches)), tuple(flatten(targets)), *feeds)
        if (step := self.kept.steps.get(key)) is not None:
            results = step(*feeds.values())
        else:
            leaves = fetches if is_single else flatten(fetches)
            # A proxy, or its own steps would keep the session alive.
            step = warm_step(run, weakref.proxy(self), leaves, [*feeds], targets)
            results = step(*feeds.values())
            self.kept.steps[key] = step
        return results if is_single else unflatten(fetches, iter(results))

    return cast(_Run, run_warm)
