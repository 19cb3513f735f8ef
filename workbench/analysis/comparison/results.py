"""How the values that two runs fetched differ. A quicker step is no gain if its answer changed."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from workbench.analysis.comparison.changes import Rename
from workbench.analysis.runs import PastRun
from workbench.base.units import listed
from workbench.ir.dtypes import Array
from workbench.ir.node import producer, with_producer

Agreement: TypeAlias = Literal["identical", "close", "different", "unknown"]
_WORST_FIRST: list[Agreement] = ["different", "close", "identical"]
_MAX_DESCRIBED = 3


class _Outcome(NamedTuple):
    agreement: Agreement
    text: str


def results_of(
    a: PastRun, b: PastRun, labels: tuple[str, str], rename: Rename
) -> tuple[Agreement, str]:
    """How far the last steps' values agree, and sentences that say how, or why nobody can tell."""
    if a._values is None or b._values is None:
        lacks = (_lack(run, label) for run, label in zip((a, b), labels, strict=True))
        return "unknown", f"The fetched values cannot be compared: {next(filter(None, lacks))}."
    before = {with_producer(t, rename(producer(t))): value for t, value in a._values.items()}
    after = b._values
    outcomes = {
        name: _compared(name, before[name], after[name]) for name in after if name in before
    }
    if not outcomes:
        return "unknown", "The fetched values cannot be compared: no tensor was fetched both times."
    changed = [name for name, outcome in outcomes.items() if outcome.text]
    changed.sort(key=lambda name: _WORST_FIRST.index(outcomes[name].agreement))
    sentences = [outcomes[name].text for name in changed[:_MAX_DESCRIBED]]
    if more := changed[_MAX_DESCRIBED:]:
        sentences.append(f"So {'do' if len(more) > 1 else 'does'} {listed(more)}.")
    if same := [name for name, outcome in outcomes.items() if not outcome.text]:
        sentences.append(f"The fetched values of {listed(same)} are identical.")
    if alone := [name for name in {**before, **after} if name not in outcomes]:
        sentences.append(f"Only one of the two fetched {listed(alone)}.")
    worst = min((outcome.agreement for outcome in outcomes.values()), key=_WORST_FIRST.index)
    return worst, " ".join(sentences)


def _lack(run: PastRun, label: str) -> str | None:
    if run._values is not None:
        return None
    if run._timing == "predicted":
        return f"{label} is a prediction, which computes none"
    if run.number is not None:
        return f"those of {label} are no longer kept, to save memory"
    return f"{label} has none. Only a trace straight from session.trace keeps its result"


def _compared(name: str, before: Array, after: Array) -> _Outcome:
    """
    >>> _compared("y", np.array([2, 1.01]), np.array([2, 0.0])).text
    'y differs in 1 of 2 elements, by up to 1.01: at [1] it went from 1.01 to 0.'
    """
    if before.shape != after.shape:
        return _Outcome(
            "different", f"{name} differs in shape: {before.shape}, then {after.shape}."
        )
    retyped = f"went from {before.dtype} to {after.dtype}" * (before.dtype != after.dtype)
    unequal = (before != after) & ~(np.isnan(before) & np.isnan(after))
    if not unequal.any():
        return _Outcome("identical", retyped and f"{name} {retyped}, with the same values.")

    wide = np.result_type(before, after, np.float64)
    old, new = before[unequal].astype(wide), after[unequal].astype(wide)
    # An element near zero is often what is left of larger ones, and has their rounding errors.
    sizes = np.abs(before[np.isfinite(before)].astype(wide))
    with np.errstate(all="ignore"):
        gaps = np.abs(new - old)
        relative = gaps / np.maximum(np.abs(old), np.median(sizes) if sizes.size else 0)
    worst = int(np.argmax(relative))  # or the first NaN
    is_close = bool(relative[worst] < _rounding(before, after))
    index = np.unravel_index(np.flatnonzero(unequal)[worst], before.shape)
    text = f"{name} {retyped and f'{retyped}, and '}differs{' slightly' * is_close}"
    if before.size > 1:
        text += f" in {old.size:,} of {before.size:,} elements"
        text += f", by up to {gaps.max():.3g}" if np.isfinite(gaps).all() else ""
    where = f"at {[*map(int, index)]} " * (before.size > 1)
    text += f": {where}it went from {' to '.join(_told_apart(before[index], after[index]))}."
    return _Outcome("close" if is_close else "different", text)


def _rounding(*arrays: Array) -> float:
    """The relative gap that leaves half the digits of the narrower float. Integers have none."""
    epsilons = [float(np.finfo(a.dtype).eps) for a in arrays if a.dtype.kind in "fc"]
    return float(max(epsilons, default=0) ** 0.5)


def _told_apart(*numbers: Array) -> list[str]:
    """With 4 digits, or as many as it takes."""
    values = [number.item() for number in numbers]
    for digits in range(4, 18):
        texts = [str(x) if isinstance(x, int) else f"{x:.{digits}g}" for x in values]
        if len(set(texts)) > 1:
            break
    return texts
