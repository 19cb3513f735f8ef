/** What the views of one output share besides the selection: the tab, the step and a highlight. */
import { createContext, type ReactNode, useCallback, useContext, useMemo, useState } from "react";

import type { TimelineDocument, ValuesDocument } from "./documents";
import { typicalStep } from "./timeline/bars";

export const TABS = [
  "Timeline",
  "Values",
  "Ops",
  "Memory",
  "Findings",
  "Compare",
  "Passes",
  "Code",
] as const;

export type Tab = (typeof TABS)[number];

/** Something to look at, such as the critical path. The views dim all else. */
export interface Highlight {
  label: string;
  nodes: string[];
  /** Indices into the timeline document's spans. Without them, the nodes' spans are meant. */
  spans?: number[];
}

export interface Links {
  tab: Tab;
  openTab: (tab: Tab) => void;
  /** The steps of which anything is kept, in order. Another program's may have gaps. */
  steps: number[];
  /** The step on the slider, by its number. Until the user picks one it is null. */
  picked: number | null;
  pickStep: (step: number | null) => void;
  /** The index in `timeline.steps` of the step nearest to that, or else of a typical one. */
  stepIndex: number;
  timeline: TimelineDocument;
  highlight: Highlight | null;
  setHighlight: (highlight: Highlight | null) => void;
}

const LinksContext = createContext<Links | null>(null);

/** Null in a view that stands alone. */
export function useLinks(): Links | null {
  return useContext(LinksContext);
}

interface LinkedProps {
  first: Tab;
  timeline: TimelineDocument;
  values?: ValuesDocument;
  children: ReactNode;
}

export function Linked({ first, timeline, values, children }: LinkedProps) {
  const [tab, openTab] = useState(first);
  const [picked, pickStep] = useUntilChanged<number>(timeline);
  const [highlight, setHighlight] = useUntilChanged<Highlight>(timeline);
  const steps = useMemo(() => stepsKept(timeline, values), [timeline, values]);
  const stepIndex = useMemo(() => {
    if (picked === null) return typicalStep(timeline);
    return nearest(
      timeline.steps.map(({ step }) => step),
      picked,
    );
  }, [timeline, picked]);
  const links = useMemo(
    () => ({ tab, openTab, steps, picked, pickStep, stepIndex, timeline, highlight, setHighlight }),
    [tab, steps, picked, pickStep, stepIndex, timeline, highlight, setHighlight],
  );
  return <LinksContext value={links}>{children}</LinksContext>;
}

/** A choice about `subject`, which lapses with it. */
export function useUntilChanged<T>(subject: unknown) {
  const [state, setState] = useState<{ subject: unknown; value: T | null }>();
  const set = useCallback((value: T | null) => setState({ subject, value }), [subject]);
  return [state && state.subject === subject ? state.value : null, set] as const;
}

function stepsKept({ steps }: TimelineDocument, values?: ValuesDocument): number[] {
  const kept = new Set(steps.map(({ step }) => step));
  for (const value of values?.values ?? []) for (const step of value.steps) kept.add(step);
  return [...kept].sort((a, b) => a - b);
}

/** The index of the number nearest to `wanted`. */
export function nearest(numbers: number[], wanted: number): number {
  const distance = (index: number) => Math.abs(numbers[index]! - wanted);
  return numbers.reduce((best, _, index) => (distance(index) < distance(best) ? index : best), 0);
}
