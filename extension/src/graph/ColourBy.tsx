/** The choice of what the cards' colours say, and its legend. */
import { useMemo, useState } from "react";

import type { GraphDocument, TimelineStep, TimelineDocument } from "../documents";
import type { Links } from "../linked";
import type { Drawing } from "./folding";
import { amountsOf, FORMATS, heatOfCards, type Measure } from "./heat";

type Colouring = "device" | Measure;

/** It follows the step slider. */
export function useHeat(graph: GraphDocument, { cardOf }: Drawing, links: Links | null) {
  const [by, choose] = useState<Colouring>("device");
  const timeline = links?.timeline;
  const step = by === "device" ? undefined : timeline?.steps[links!.stepIndex];
  const found = useMemo(() => {
    if (by === "device" || !timeline || !step) return null;
    const notes = by === "time" ? notesOn(timeline, step) : [];
    return { ...heatOfCards(amountsOf(graph, timeline, step.step, by), cardOf, by), notes };
  }, [by, graph, timeline, step, cardOf]);
  return { by, choose, step, most: 0, notes: [], cards: null, ...found };
}

function notesOn({ activities }: TimelineDocument, { cold }: TimelineStep): string[] {
  const timings = new Set(activities.filter(({ kind }) => kind === "op").map((op) => op.timing));
  const partly = timings.delete("measured") ? "partly " : "";
  return [...(cold ? ["cold"] : []), ...[...timings].map((timing) => partly + timing)];
}

type HeatProps = ReturnType<typeof useHeat>;

export function ColourBy({ by, choose }: HeatProps) {
  return (
    <select
      className="wb-colour-by"
      aria-label="Colour the nodes by"
      title="Colour the nodes by"
      value={by}
      onChange={(event) => choose(event.target.value as Colouring)}
    >
      <option value="device">By device</option>
      <option value="time">By time</option>
      <option value="memory">By memory</option>
    </select>
  );
}

export function HeatLegend({ by, step, most, notes }: HeatProps) {
  if (by === "device") return null;
  return (
    <p className="wb-heat-legend" role="status">
      {step ? (
        <>
          0 <i /> {FORMATS[by](most)} in step {step.step}
          {notes.length > 0 && ` (${notes.join(", ")})`}
        </>
      ) : (
        `Run a step to colour the nodes by ${by}.`
      )}
    </p>
  );
}
