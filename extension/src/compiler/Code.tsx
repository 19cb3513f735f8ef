/** The Code tab: the graph as Python, the plan's Python, and each cluster down to machine code. */
import { memo, type ReactNode, useContext, useEffect, useState } from "react";

import { Button, Empty } from "../controls";
import type { CodeDocument, Form, Listing } from "../documents";
import { count } from "../format";
import { HostContext } from "../host";
import type { Send } from "../workbench/commands";
import { Choices } from "./Choices";
import { copyText, tokens } from "./listings";

interface CodeProps {
  code: CodeDocument;
  jit: boolean;
  revision: number;
  send: Send;
}

/** What to list: one of these two, or a cluster's name. */
const GRAPH = ":graph";
const PLAN = ":plan";

const FORMS: [Form, string][] = [
  ["loops", "Loops"],
  ["llvm", "LLVM IR"],
  ["assembly", "Assembly"],
  ["cuda", "CUDA"],
];

export function Code({ code, jit, revision, send }: CodeProps) {
  const { clusters, planned, refusal, shown } = code;
  const { live } = useContext(HostContext);
  const [wanted, setWanted] = useState(shown?.cluster ?? (shown?.form === "python" ? PLAN : GRAPH));
  const [clusterForm, setClusterForm] = useState<Form>(shown?.cluster ? shown.form : "loops");
  const cluster = clusters.some(({ name }) => name === wanted) ? wanted : null;
  const form = cluster ? clusterForm : wanted === GRAPH ? "graph" : "python";
  useEffect(() => send({ type: "code", cluster, form }), [send, cluster, form, revision]);

  const ready = shown?.cluster === cluster && shown.form === form;
  const sources = [
    [GRAPH, "Graph", "Python"],
    [PLAN, "Plan", "Python"],
    ...clusters.map(({ name, size }) => [name, name, count(size, "node")] as const),
  ] as const;

  let instead: ReactNode = null;
  if (form === "python" && !planned) instead = "No step is planned. Fetch a node to see its plan.";
  else if (!ready && !live) instead = "This listing was not saved. Run the cell again to see it.";
  else if (!shown) instead = "Waiting for the kernel…";
  else if (ready) instead = refusal;

  return (
    <div className="wb-listings">
      <div className="wb-sources">
        <Choices
          label="Code of"
          className="wb-source-list"
          choices={sources.map(([key, name, detail]) => [
            key,
            <>
              {name} <small>{detail}</small>
            </>,
          ])}
          chosen={cluster ?? (form === "graph" ? GRAPH : PLAN)}
          onChoose={setWanted}
        />
        {planned && live && clusters.length === 0 && (
          <p className="wb-muted">
            {jit
              ? "No cluster formed. Select a node to see why it is in none."
              : "Switch on JIT to see loops, LLVM IR, assembly and CUDA too."}
          </p>
        )}
      </div>
      <div className="wb-listing" aria-busy={!ready && !instead}>
        <header>
          {cluster !== null && (
            <Choices
              label="Form"
              className="wb-forms"
              choices={FORMS}
              chosen={form}
              onChoose={setClusterForm}
            />
          )}
          <span className="wb-muted" role="status">
            {!instead && (ready ? caption(shown) : "Waiting for the kernel…")}
          </span>
          {ready && !instead && form === "graph" && <Actions key={shown.text} text={shown.text} />}
        </header>
        {shown && !instead ? (
          <Lines key={`${shown.cluster} ${shown.form}`} {...shown} />
        ) : (
          <Empty>{instead}</Empty>
        )}
      </div>
    </div>
  );
}

function caption({ form, shapes }: Listing): string {
  if (form === "graph") return "This builds the same graph.";
  if (form === "python") return "Each device runs one of these functions in every step.";
  return shapes.length > 0 ? `for inputs of shape ${shapes.join(", ")}` : "";
}

function Actions({ text }: { text: string }) {
  const { insertCell } = useContext(HostContext);
  const [label, setLabel] = useState("Copy");
  const copy = async () => setLabel((await copyText(text)) ? "Copied" : "Cannot copy here");
  return (
    <div className="wb-listing-actions" aria-live="polite" onBlur={() => setLabel("Copy")}>
      <Button label={label} onClick={() => void copy()} />
      {insertCell && (
        <Button label="Insert as code cell" onClick={() => insertCell(text.trimEnd())} />
      )}
    </div>
  );
}

const Lines = memo(function Lines({ text, form, moreLines }: Listing) {
  return (
    <div className="wb-code" role="region" aria-label="Listing" tabIndex={0}>
      {tokens(text, form).map(({ kind, text }, at) =>
        kind === "plain" ? (
          text
        ) : kind === "comment" ? (
          <i key={at}>{text}</i>
        ) : (
          <span key={at} className={`wb-token-${kind}`}>
            {text}
          </span>
        ),
      )}
      {moreLines > 0 && <i>{`\n… and ${count(moreLines, "more line")}, in session.explain(…)`}</i>}
    </div>
  );
});
