/** The side panel: the selected nodes, or what a step feeds and fetches if none is selected. */
import { Fragment, type ReactNode, useMemo } from "react";

import { Button, DevicePicker } from "../controls";
import type { GraphNode, Output } from "../documents";
import { count, formatTime } from "../format";
import { nodeOf } from "../selection";
import { typicalTime } from "../timeline/bars";
import { Grid } from "../values/Values";
import { FeedEditor } from "./FeedEditor";
import type { WorkbenchProps } from "./Workbench";

const MOST_LISTED = 30;

export function Inspector(props: WorkbenchProps) {
  const selected = new Set(props.selection);
  const nodes = props.graph.nodes.filter(({ name }) => selected.has(name));
  const [node] = nodes;
  return (
    <aside className="wb-inspector" aria-label="Inspector">
      {!node ? (
        <StepSummary {...props} />
      ) : nodes.length === 1 ? (
        <NodeDetails key={node.name} node={node} {...props} />
      ) : (
        <>
          <h4>{count(nodes.length, "node")} selected</h4>
          <Placement nodes={nodes} {...props} />
          {nodes.every(({ cluster }) => cluster && cluster === node.cluster) && (
            <Fusion node={{ ...node, fusion: "" }} {...props} />
          )}
        </>
      )}
    </aside>
  );
}

function Section({ title, children }: { title: string; children: ReactNode }) {
  return (
    <section>
      <h5>{title}</h5>
      {children}
    </section>
  );
}

function StepSummary({ graph, signature: { feeds, fetches }, onSelect, send }: WorkbenchProps) {
  const link = (tensor: string) => (
    <button type="button" className="wb-link" onClick={() => onSelect([nodeOf(tensor)])}>
      {tensor}
    </button>
  );
  const rest = ({ length }: unknown[]) =>
    length > MOST_LISTED && <p className="wb-muted">and {length - MOST_LISTED} more</p>;
  return (
    <>
      <h4>Each step</h4>
      <p className="wb-muted">Click a node to inspect it or move it to another device.</p>
      <Section title="Feeds">
        {feeds.length === 0 && <p className="wb-muted">Nothing is fed.</p>}
        {feeds.slice(0, MOST_LISTED).map((feed) => (
          <Fragment key={feed.tensor}>
            {link(feed.tensor)}
            <FeedEditor {...{ feed, graph, send }} />
          </Fragment>
        ))}
        {rest(feeds)}
      </Section>
      <Section title="Fetches and targets">
        {fetches.length === 0 && <p className="wb-muted">Select a node and tick Fetch.</p>}
        {fetches.length > 3 && (
          <Button
            label={`Clear all ${fetches.length.toLocaleString("en")}`}
            onClick={() => send({ type: "fetch_nothing" })}
          />
        )}
        {fetches.slice(0, MOST_LISTED).map((tensor) => (
          <div key={tensor} className="wb-row">
            {link(tensor)}
            <Button
              compact
              icon="close"
              label={`Stop fetching ${tensor}`}
              onClick={() => send({ type: "fetch", tensor, wanted: false })}
            />
          </div>
        ))}
        {rest(fetches)}
      </Section>
    </>
  );
}

function NodeDetails({ node, ...props }: WorkbenchProps & { node: GraphNode }) {
  const time = useMemo(() => typicalTime(props.timeline, node.name), [props.timeline, node.name]);
  const attrs = Object.entries(node.attrs);
  const inputs = node.inputs.length > 8 ? [...node.inputs.slice(0, 8), "…"] : node.inputs;
  return (
    <>
      <h4 className="wb-code">
        {node.name} = {node.op}({inputs.join(", ")})
      </h4>
      <p className="wb-muted">{props.graph.help[node.op]}</p>
      {node.obstacle && <p className="wb-obstacle">{node.obstacle}</p>}
      {node.fate && <Changes node={node} />}
      <Placement nodes={[node]} {...props} />
      <Fusion node={node} {...props} />
      {node.outputs.map((output) => (
        <OutputDetails key={output.tensor} {...{ node, output }} {...props} />
      ))}
      {node.outputs.length === 0 && (
        <div className="wb-row">
          <FetchBox label="Run in every step" tensor={node.name} {...props} />
        </div>
      )}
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
        </Section>
      )}
      {!node.fate && <Changes node={node} />}
      {attrs.length > 0 && (
        <Section title="Attributes">
          <dl className="wb-code">
            {attrs.map(([name, value]) => (
              <Fragment key={name}>
                <dt>{name}</dt>
                <dd>{value}</dd>
              </Fragment>
            ))}
          </dl>
        </Section>
      )}
      {node.source && <p className="wb-muted">Made at {node.source}</p>}
    </>
  );
}

function Placement({ nodes, graph, send }: WorkbenchProps & { nodes: GraphNode[] }) {
  const place = (device: string) =>
    send({ type: "place", nodes: nodes.map(({ name }) => name), device });
  const first = nodes[0]!;
  const shared = nodes.every(({ device }) => device === first.device) ? first.device : null;
  return (
    <Section title="Device">
      <DevicePicker devices={graph.devices} current={shared} onPick={place} />
      <p className="wb-muted">
        {nodes.length === 1 && <span className="wb-reason">{first.reason} </span>}
        {nodes.some(({ requested }) => requested) && (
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
              checked={feed !== undefined}
              onChange={() =>
                send(feed ? { type: "unfeed", tensor } : { type: "feed", tensor, text: "" })
              }
            />
            Feed
          </label>
        )}
      </div>
      {feed && <FeedEditor {...{ feed, graph, send }} />}
      {value && <Grid value={value} />}
    </Section>
  );
}

function FetchBox({
  label,
  tensor,
  signature,
  send,
}: WorkbenchProps & { label: string; tensor: string }) {
  return (
    <label>
      <input
        type="checkbox"
        checked={signature.fetches.includes(tensor)}
        onChange={(event) => send({ type: "fetch", tensor, wanted: event.target.checked })}
      />
      {label}
    </label>
  );
}
