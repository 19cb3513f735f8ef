"""The warm path: a step that has run before goes straight to its plan's function.

Resolving names and finding a plan take several times as long as a small op. So after its first
run, a step is kept under the caller's own tensors and names, and they are not looked at again.
Nothing here changes what a step does. Whenever the shortcut may not be right, the step goes through
`Session.run` as it is written: after an edit, under a tracer, or with arrays on a GPU.
"""

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar, cast

from workbench.base.cache import BoundedCache
from workbench.devices.handover import card_of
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

_Run = TypeVar("_Run", bound=Callable[..., Any])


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
    graph, store, find = executor.graph, executor.graph.store, executor.warm.get
    key, count, is_single = object(), len(feeds), isinstance(fetches, LEAVES)
    fetches, targets = unflatten(fetches, iter(flatten(fetches))), flatten(targets)  # copies
    request = functools.partial(request_for, graph, fetches, feeds, targets)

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
            return results[0] if is_single else unflatten(fetches, iter(results))
        return plain_step(values)

    def plain_step(values: Sequence[Any]) -> Any:
        if len(values) != count:
            check_feed_count(request(), values)
        edits, fed = store.edits, dict(zip(feeds, values, strict=True))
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
        feeds = feeds if type(feeds) is dict else as_dict(feeds)
        is_single = isinstance(fetches, LEAVES)
        leaves = fetches if is_single else tuple(flatten(fetches))
        no_targets = type(targets) is tuple and not targets
        key: Hashable = (is_single, leaves, () if no_targets else (*flatten(targets),), *feeds)
        try:
            step = self._warm_steps[key]
        except (AttributeError, KeyError):
            steps = vars(self).setdefault("_warm_steps", BoundedCache(MAX_PLANS))
            # A proxy, or its own steps would keep the session alive.
            step = steps[key] = warm_step(run, weakref.proxy(self), leaves, [*feeds], targets)
        results = step(*feeds.values())
        return results if is_single else unflatten(fetches, iter(results))

    return cast(_Run, run_warm)
