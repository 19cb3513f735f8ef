"""Temporary."""

from typing import Any

from workbench.analysis.prediction.model import Model
from workbench.analysis.prediction.suggestion import Suggestion, suggest


def suggest_placement(
    session: Any, fetches: Any, feeds: Any, targets: Any = (), gpu: Any = None, *progress: Any
) -> Suggestion:
    return suggest(Model(session, fetches, feeds, targets, gpu), session.graph, *progress)
