/** Which step a timeline shows, and which range of time. */
import { useMemo, useState } from "react";

import type { TimelineStep, TimelineDocument } from "../documents";
import { useLinks } from "../linked";
import { afterPlanning, type Range, typicalStep } from "./bars";
import { padded, within } from "./range";

interface View {
  timeline: TimelineDocument;
  /** Where the shared slider stood. When that moves, this view lapses. */
  linked: number | undefined;
  /** An index, or null for all steps. */
  step: number | null;
  range?: Range;
}

/** Planning can take far longer than the work. Then only its end is in view, or no op would be. */
function opening(timeline: TimelineDocument, step: TimelineStep, leastLength: number): Range {
  const { start, end } = afterPlanning(timeline, step);
  if (leastLength) return { start, end: Math.max(end, start + leastLength) };
  const isLong = start - step.start > end - start && end > start;
  return { start: isLong ? start - (end - start) / 3 : step.start, end };
}

/** It follows the output's slider if that is this timeline's, and else begins on a typical step. */
export function useView(timeline: TimelineDocument, leastLength = 0) {
  const shared = useLinks();
  const links = shared?.timeline === timeline ? shared : undefined;
  const linked = links?.stepIndex;
  const [view, setView] = useState<View>();
  const isCurrent = view?.timeline === timeline && view.linked === linked;
  if (view && !isCurrent) setView(undefined);
  const current = isCurrent ? view : undefined;
  const typical = useMemo(() => typicalStep(timeline), [timeline]);
  const resumed = linked ?? typical;
  const step = current ? current.step : resumed;
  const { whole, fit, origin } = useMemo(() => {
    const endOf = (each: TimelineStep) =>
      (leastLength ? opening(timeline, each, leastLength) : each).end;
    const end = timeline.steps.reduce((last, each) => Math.max(last, endOf(each)), 0);
    const chosen = step === null ? undefined : timeline.steps[step];
    const whole = padded({ start: 0, end });
    const fit = chosen ? padded(opening(timeline, chosen, leastLength)) : whole;
    return { whole, fit, origin: chosen?.start ?? 0 };
  }, [timeline, step, leastLength]);

  function showStep(index: number | null) {
    if (!links || index === null) return setView({ timeline, linked, step: index });
    setView(undefined);
    if (index !== linked) links.pickStep(timeline.steps[index]!.step);
  }

  const setRange = (range: Range) =>
    setView({ timeline, linked, step, range: within(range, whole) });
  return { step, resumed, range: current?.range ?? fit, origin, showStep, setRange, links };
}
