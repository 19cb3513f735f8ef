/** The whole Workbench: controls, canvas, inspector and results, sharing one selection. */
import { useContext, useMemo, useState } from "react";

import { Compare } from "../compare/Compare";
import { Code } from "../compiler/Code";
import { Passes } from "../compiler/Passes";
import { Alert, Button, DeviceChip, Empty } from "../controls";
import { DebugButton, DebugPanel, DebugStrip } from "../debug/Debugger";
import { useDebugTags } from "../debug/marks";
import { ByTask } from "../devices";
import type {
  CodeDocument,
  CompareDocument,
  DebugDocument,
  EditorDocument,
  Feed,
  GraphDocument,
  HandWorkDocument,
  PaletteDocument,
  PassesDocument,
  PredictionDocument,
  ProgressDocument,
  SignatureDocument,
  ValuesDocument,
} from "../documents";
import { Stage } from "../editor/Stage";
import { HostContext } from "../host";
import { Linked } from "../linked";
import { Prediction } from "../prediction/Prediction";
import { nodeOf } from "../selection";
import { Timeline } from "../timeline/Timeline";
import { Values } from "../values/Values";
import { type AnalysisProps, analysisCounts, analysisTabs } from "./analyses";
import type { Send } from "./commands";
import { HandWork } from "./HandWork";
import { Inspector } from "./Inspector";
import { Outdated } from "./Outdated";
import { Tabs } from "./Tabs";
import { Toolbar } from "./Toolbar";

export interface WorkbenchProps extends AnalysisProps {
  graph: GraphDocument;
  signature: SignatureDocument;
  progress: ProgressDocument;
  values: ValuesDocument;
  passes: PassesDocument;
  code: CodeDocument;
  prediction?: PredictionDocument;
  debug?: DebugDocument;
  compare?: CompareDocument;
  hand_work?: HandWorkDocument;
  /** Without it, the graph cannot be edited. */
  editor?: EditorDocument;
  palette?: PaletteDocument | null;
  send: Send;
}

const FEW_FETCHES = 8;

export function Workbench(props: WorkbenchProps) {
  const { graph, signature, timeline, values } = props;
  const first = isTraining(graph, signature) ? "Values" : "Timeline";
  return (
    <Linked {...{ first, timeline, values }}>
      <Parts {...props} />
    </Linked>
  );
}

function Parts(props: WorkbenchProps) {
  const { graph, signature, progress, timeline, values, selection, onSelect, send } = props;
  const { editor, palette } = props;
  const { live } = useContext(HostContext);
  const { jit, revision, planned } = progress;
  const unplanned = !planned && (
    <Empty>
      There is no step to show.{" "}
      {live && (progress.problem ? "Correct the error above." : "Select a node and tick Fetch.")}
    </Empty>
  );
  const selecting = { selection, onSelect };
  const [inspecting, setInspecting] = useState(true);
  // A run sends the signature with every redraw, which must not redraw a large canvas.
  const roles = JSON.stringify({
    fetches: signature.fetches,
    feeds: signature.feeds.map(({ tensor, follows }) => ({ tensor, follows })),
  });
  const roleTags = useMemo(() => tagsOf(JSON.parse(roles) as Roles), [roles]);
  const tags = useDebugTags(roleTags, props.debug);
  const chips = (
    <ByTask devices={graph.devices}>{(device) => <DeviceChip device={device} inTask />}</ByTask>
  );
  return (
    <>
      <Toolbar progress={progress} send={send}>
        {graph.devices.some(({ task }) => task !== undefined) ? (
          <div className="wb-tasks">{chips}</div>
        ) : (
          chips
        )}
        <DebugButton {...props} />
        <Button
          compact
          icon="panel"
          label="Show the inspector"
          pressed={inspecting}
          onClick={() => setInspecting(!inspecting)}
        />
      </Toolbar>
      <DebugStrip {...props} />
      <Stage problem={progress.problem} {...{ graph, editor, palette, tags, send }} {...selecting}>
        {inspecting && <Inspector {...props} />}
      </Stage>
      {progress.problem && <Alert>{progress.problem.message}</Alert>}
      {props.hand_work && <HandWork work={props.hand_work} send={send} />}
      <DebugPanel {...props} />
      <Tabs
        counts={analysisCounts(props)}
        tabs={{
          Timeline: (
            <Prediction prediction={props.prediction} {...{ progress, send }} {...selecting}>
              {(leastLength) => (
                <>
                  <Outdated progress={progress} />
                  <Timeline
                    timeline={timeline}
                    empty={
                      live ? "Press Step or Run to see where the time goes." : "No step was run."
                    }
                    leastLength={leastLength}
                    {...selecting}
                  />
                </>
              )}
            </Prediction>
          ),
          Values: (
            <>
              <Outdated progress={progress} />
              <Values {...values} {...selecting} />
            </>
          ),
          ...analysisTabs(props),
          Compare: props.compare && <Compare compare={props.compare} send={send} {...selecting} />,
          Passes: unplanned || (
            <Passes passes={props.passes} {...{ revision, send }} {...selecting} />
          ),
          Code: <Code code={props.code} {...{ jit, revision, send }} />,
        }}
      />
    </>
  );
}

/** A step with a target and a scalar fetch is run for its curve. */
function isTraining({ nodes }: GraphDocument, { fetches }: SignatureDocument): boolean {
  const names = new Set(fetches);
  const shapes = nodes
    .filter(({ name }) => names.has(name))
    .map(({ outputs }) => outputs[0]?.shape);
  return shapes.length <= FEW_FETCHES && shapes.includes(undefined) && shapes.includes("scalar");
}

interface Roles {
  fetches: string[];
  feeds: Pick<Feed, "tensor" | "follows">[];
}

function tagsOf({ feeds, fetches }: Roles): Map<string, string[]> {
  const tags = new Map<string, string[]>();
  const add = (tensor: string, tag: string) => {
    const node = nodeOf(tensor);
    tags.set(node, [...new Set(tags.get(node)).add(tag)]);
  };
  for (const { tensor, follows } of feeds) add(tensor, follows ? `feed ← ${follows}` : "feed");
  for (const tensor of fetches) add(tensor, "fetch");
  return tags;
}
