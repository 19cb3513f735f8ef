"""A large feed that is copied to another device in every step, though its value stays the same."""

from collections.abc import Iterator
from functools import partial

from workbench.analysis.findings.finding import Finding
from workbench.analysis.findings.fix import Feeds, editing
from workbench.analysis.findings.profile import LEAST_SHARE, Profile, evidence
from workbench.base.units import format_bytes
from workbench.edit.draft import Draft
from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.frontend.builders import variable
from workbench.graph.graph import graph_of
from workbench.ir.device_names import DeviceInfo, as_request
from workbench.ir.node import producer
from workbench.runtime.arguments import feed_reader
from workbench.runtime.repeats import is_repeat


def unchanging_feeds(profile: Profile) -> Iterator[Finding]:
    for feed in profile.feeds:
        copies = profile.copies_of.get(feed.last.name, [])
        # The first traced step had none before it to be compared with.
        if not copies or not all(map(is_repeat, feed.spans[1:] or feed.spans)):
            continue
        homes = {flow.reader.device for flow in feed.outputs}
        cost = sum(copy.ns for copy in copies)
        if cost < LEAST_SHARE * profile.work_ns:
            continue
        name, fix = producer(feed.last.name), None
        if len(homes) == 1 and name in profile.nodes and profile.nodes[name].op == "Placeholder":
            (home,) = homes
            label = f"Make {name!r} a variable on {home.short_name}"
            fix = editing(label, partial(_make_variable, name, home))
        where = " and ".join(sorted(home.label for home in homes - {feed.device}))
        yield Finding(
            "feed",
            f"{name!r} is copied to {where or 'another device'} in every step, though its "
            f"{format_bytes(feed.last.nbytes)} never changed.",
            "If it stays the same in real use too, keep it where it is read, in a variable or a "
            "constant, and stop feeding it.",
            cost,
            cost / profile.work_ns,
            (name,),
            evidence([feed, *copies]),
            fix,
        )


def _make_variable(name: str, home: DeviceInfo, draft: Draft, feeds: Feeds) -> None:
    """Not a constant: folding might then work out the whole step on the host, once and for all."""
    placeholder = draft.node(name)
    if placeholder.op != "Placeholder":
        raise FailedPreconditionError(f"{name!r} is no longer a placeholder.", node=name)
    values = [value for key, value in feeds.items() if draft.graph.store.node_of(key).name == name]
    if not values:
        raise InvalidArgumentError(
            f"This fix needs the value of {name!r}. Pass the step's feeds: apply(session, feeds).",
            node=name,
        )
    with graph_of(node for node in draft.nodes.values() if node is not placeholder) as scratch:
        variable(feed_reader(name, placeholder.outputs[0])(values[0]), name=name)
    for part in scratch[name].attrs["_parts"]:
        draft.put(scratch[part]._replace(source=placeholder.source))
    request = str(as_request(home.short_name))
    draft.put(
        scratch[name]._replace(
            device=request, source=placeholder.source, position=placeholder.position
        )
    )
