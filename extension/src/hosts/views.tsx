/** The view for each kind of output. Its props are its documents, the selection and `send`. */
import { type ComponentType, useContext } from "react";

import { Cluster } from "../cluster/Cluster";
import type { Kind, TimelineDocument } from "../documents";
import { PowerIteration } from "../eigen/PowerIteration";
import { Canvas } from "../graph/Canvas";
import { HostContext } from "../host";
import { Linked } from "../linked";
import type { Selecting } from "../selection";
import { Timeline } from "../timeline/Timeline";
import { type AnalysisProps, analysisCounts, analysisTabs } from "../workbench/analyses";
import { Tabs } from "../workbench/Tabs";
import { Workbench } from "../workbench/Workbench";

function LoneTimeline(props: Selecting & { timeline: TimelineDocument }) {
  const empty = useContext(HostContext).live
    ? "Set this widget's trace to the result of session.trace(…)."
    : "This timeline had no trace.";
  return <Timeline empty={empty} {...props} />;
}

function TraceWithGraph(props: AnalysisProps) {
  const { timeline, graph, selection, onSelect } = props;
  const selecting = { selection, onSelect };
  return (
    <Linked first="Timeline" timeline={timeline}>
      <div className="wb-trace">
        <Tabs
          counts={analysisCounts(props)}
          tabs={{
            Timeline: (
              <Timeline timeline={timeline} empty="This trace has no spans." {...selecting} />
            ),
            ...analysisTabs(props),
          }}
        />
        {graph && <Canvas graph={graph} {...selecting} />}
      </div>
    </Linked>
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
