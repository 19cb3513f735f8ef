/** The side panel: the selected nodes, or what a step feeds and fetches if none is selected. */
import { Fragment, useContext, useMemo } from "react";

import { Button, DeviceChip, DevicePicker, Section } from "../controls";
import type { GraphNode, Output } from "../documents";
import { NodeEditor, OtherAttrs, ScopeEditor } from "../editor/NodeEditor";
import { useLastingKey } from "../editor/useEditing";
import { count, formatTime } from "../format";
import { HostContext } from "../host";
import { nodeOf } from "../selection";
import { typicalTime } from "../timeline/bars";
import { Grid } from "../values/Values";
import { FeedEditor } from "./FeedEditor";
import { Old } from "./Outdated";
import type { WorkbenchProps } from "./Workbench";

const MAX_LISTED = 30;

export function Inspector(props: WorkbenchProps) {
  const selected = new Set(props.selection);
  const nodes = props.graph.nodes.filter(({ name }) => selected.has(name));
  const [node] = nodes;
  const key = useLastingKey(node?.name, props.editor);
  return (
    <aside className="wb-inspector" aria-label="Inspector">
      {!node ? (
        <StepSummary {...props} />
      ) : nodes.length === 1 ? (
        <NodeDetails key={key} node={node} {...props} />
      ) : (
        <>
          <h4>{count(nodes.length, "node")} selected</h4>
          <ScopeEditor nodes={nodes} />
          <Placement nodes={nodes} {...props} />
          {nodes.every(({ cluster }) => cluster && cluster === node.cluster) && (
            <Fusion node={{ ...node, fusion: "" }} {...props} />
          )}
        </>
      )}
    </aside>
  );
}

function StepSummary(props: WorkbenchProps) {
  const { graph, signature, onSelect, send } = props;
  const { feeds, fetches } = signature;
  const { live } = useContext(HostContext);
  const link = (tensor: string) => (
    <button type="button" className="wb-link" onClick={() => onSelect([nodeOf(tensor)])}>
      {tensor}
    </button>
  );
  const rest = ({ length }: unknown[]) =>
    length > MAX_LISTED && <p className="wb-muted">and {length - MAX_LISTED} more</p>;
  return (
    <>
      <h4>Each step</h4>
      <p className="wb-muted">
        Click a node to inspect it{live && ", edit it or move it to another device"}.
      </p>
      <Section title="Feeds">
        {feeds.length === 0 && <p className="wb-muted">Nothing is fed.</p>}
        {feeds.slice(0, MAX_LISTED).map((feed) => (
          <Fragment key={feed.tensor}>
            {link(feed.tensor)}
            <FeedEditor running={props.progress.running} {...{ feed, graph, send }} />
          </Fragment>
        ))}
        {rest(feeds)}
      </Section>
      <Section title="Fetches and targets">
        {fetches.length === 0 && (
          <p className="wb-muted">
            Nothing is fetched.{live && graph.nodes.length > 0 && " Select a node and tick Fetch."}
          </p>
        )}
        {live && fetches.length > 3 && (
          <Button
            label={`Clear all ${fetches.length.toLocaleString("en")}`}
            onClick={() => send({ type: "fetch_nothing" })}
          />
        )}
        {fetches.slice(0, MAX_LISTED).map((tensor) => (
          <div key={tensor} className="wb-row">
            {link(tensor)}
            {live && (
              <Button
                compact
                icon="close"
                label={`Stop fetching ${tensor}`}
                onClick={() => send({ type: "fetch", tensor, wanted: false })}
              />
            )}
          </div>
        ))}
        {rest(fetches)}
      </Section>
    </>
  );
}

function NodeDetails({ node, ...props }: WorkbenchProps & { node: GraphNode }) {
  const time = useMemo(() => typicalTime(props.timeline, node.name), [props.timeline, node.name]);
  return (
    <>
      <NodeEditor node={node} graph={props.graph} />
      {node.fate && <Changes node={node} />}
      {!node.unfinished &&
        node.outputs.map((output, index) => (
          <OutputDetails key={index} {...{ node, output }} {...props} />
        ))}
      {node.outputs.length === 0 && (
        <div className="wb-row">
          <FetchBox label="Run in every step" tensor={node.name} {...props} />
        </div>
      )}
      <Placement nodes={[node]} {...props} />
      <Fusion node={node} {...props} />
      {time && (
        <Section title="Time">
          <p>
            <b>{formatTime(time.duration)}</b> ({time.timing})
            {time.name !== node.name && ` for ${time.name}`}
            <br />
            <span className="wb-muted">
              {time.runs > 1 && "median of "}
              {count(time.runs, time.cold ? "cold step" : "warm step")}
            </span>
          </p>
          <Old progress={props.progress} />
        </Section>
      )}
      {!node.fate && <Changes node={node} />}
      <OtherAttrs node={node} />
      {node.source && <p className="wb-muted">Made at {node.source}</p>}
    </>
  );
}

function Placement({ nodes, graph, send }: WorkbenchProps & { nodes: GraphNode[] }) {
  const place = (device: string) =>
    send({ type: "place", nodes: nodes.map(({ name }) => name), device });
  const first = nodes[0]!;
  const shared = nodes.every(({ device }) => device === first.device) ? first.device : null;
  const { live } = useContext(HostContext);
  const device = graph.devices.find(({ name }) => name === shared);
  return (
    <Section title="Device">
      {live ? (
        <DevicePicker devices={graph.devices} current={shared} onPick={place} />
      ) : (
        device && <DeviceChip device={device} />
      )}
      <p className="wb-muted">
        {nodes.length === 1 && <span className="wb-reason">{first.reason} </span>}
        {live && nodes.some(({ requested }) => requested) && (
          <button type="button" className="wb-link" onClick={() => place("")}>
            Let the session choose
          </button>
        )}
      </p>
    </Section>
  );
}

function Changes({ node }: { node: GraphNode }) {
  if (node.changes.length === 0) return null;
  return (
    <Section title="Passes">
      {node.changes.map(({ stage, result, reason }, index) => (
        <p key={index}>
          <b>{stage}</b> → {result}
          <br />
          <span className="wb-muted">{reason}</span>
        </p>
      ))}
    </Section>
  );
}

function Fusion({ node, graph, onSelect }: WorkbenchProps & { node: GraphNode }) {
  if (!node.fusion && !node.cluster) return null;
  const members = graph.nodes.filter(({ cluster, fusion }) => cluster === node.cluster && !fusion);
  return (
    <Section title="JIT">
      <p className="wb-fusion">
        {node.fusion || (
          <>
            In{" "}
            <button
              type="button"
              className="wb-link"
              onClick={() => onSelect(members.map(({ name }) => name))}
            >
              {node.cluster}
            </button>
            , whose {count(members.length, "node")} run as one.
          </>
        )}
      </p>
    </Section>
  );
}

function OutputDetails(props: WorkbenchProps & { node: GraphNode; output: Output }) {
  const { node, output, graph, signature, values, send } = props;
  const { live } = useContext(HostContext);
  const { tensor } = output;
  const feed = signature.feeds.find((other) => other.tensor === tensor);
  const value = values.values.find((other) => other.tensor === tensor);
  return (
    <Section title={node.outputs.length > 1 ? `Output ${tensor}` : "Output"}>
      <div className="wb-row">
        <span className="wb-code wb-type">
          {output.dtype} {output.shape}
        </span>
        <FetchBox label="Fetch" tensor={tensor} {...props} />
        {node.op !== "Placeholder" && (
          <label>
            <input
              type="checkbox"
              disabled={!live}
              checked={feed !== undefined}
              onChange={() =>
                send(feed ? { type: "unfeed", tensor } : { type: "feed", tensor, text: "" })
              }
            />
            Feed
          </label>
        )}
      </div>
      {feed && <FeedEditor running={props.progress.running} {...{ feed, graph, send }} />}
      {value && <Grid value={value} />}
      {value && <Old progress={props.progress} />}
    </Section>
  );
}

function FetchBox({
  label,
  tensor,
  signature,
  send,
}: WorkbenchProps & { label: string; tensor: string }) {
  const { live } = useContext(HostContext);
  // A tick would promise too much: this fetch ends when a node is connected to the tensor.
  const isEnd = live && (signature.ends?.includes(tensor) ?? false);
  return (
    <label title={isEnd ? "Fetched only while nothing uses it. Tick to keep it." : undefined}>
      <input
        type="checkbox"
        ref={(box) => void (box && (box.indeterminate = isEnd))}
        disabled={!live}
        checked={signature.fetches.includes(tensor) && !isEnd}
        onChange={(event) => send({ type: "fetch", tensor, wanted: event.target.checked })}
      />
      {label}
    </label>
  );
}
