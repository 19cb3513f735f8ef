/** The view for each kind of output. Its props are its documents, the selection and `send`. */
import { type ComponentType, useContext } from "react";

import { Cluster } from "../cluster/Cluster";
import type { GraphDocument, TimelineDocument } from "../documents";
import { PowerIteration } from "../eigen/PowerIteration";
import { Canvas } from "../graph/Canvas";
import { HostContext } from "../host";
import type { Selecting } from "../selection";
import { Timeline } from "../timeline/Timeline";
import { Workbench } from "../workbench/Workbench";
import type { Kind } from "./snapshot";

function LoneTimeline(props: Selecting & { timeline: TimelineDocument }) {
  const empty = useContext(HostContext).live
    ? "Set this widget's trace to the result of session.trace(…)."
    : "This timeline had no trace.";
  return <Timeline empty={empty} {...props} />;
}

interface TraceProps extends Selecting {
  timeline: TimelineDocument;
  /** Another program's trace has none. */
  graph?: GraphDocument;
}

function TraceWithGraph({ timeline, graph, selection, onSelect }: TraceProps) {
  const selecting = { selection, onSelect };
  return (
    <div className="wb-trace">
      <Timeline timeline={timeline} empty="This trace has no spans." {...selecting} />
      {graph && <Canvas graph={graph} {...selecting} />}
    </div>
  );
}

export const VIEWS = {
  canvas: Canvas,
  timeline: LoneTimeline,
  trace: TraceWithGraph,
  workbench: Workbench,
  cluster: Cluster,
  "power-iteration": PowerIteration,
} satisfies Record<Kind, ComponentType<never>> as unknown as Record<
  Kind,
  ComponentType<Record<string, unknown>>
>;
