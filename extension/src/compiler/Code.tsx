/** The Code tab: the plan's Python, and each cluster on its way down to machine code. */
import { memo, useEffect, useState } from "react";

import { Empty } from "../controls";
import type { CodeDocument, Form } from "../documents";
import { count } from "../format";
import type { Send } from "../workbench/commands";
import { Choices } from "./Choices";

interface CodeProps {
  code: CodeDocument;
  jit: boolean;
  revision: number;
  send: Send;
}

const FORMS: [Form, string][] = [
  ["loops", "Loops"],
  ["llvm", "LLVM IR"],
  ["assembly", "Assembly"],
];

/** The one group is a comment. On x86 they begin with "#", which on arm64 begins a number. */
const COMMENTS: Record<Form, RegExp> = {
  python: /((?:^|\s)#.*|""".*""")/m,
  loops: /((?:^|\s)#.*)/m,
  llvm: /(;.*)/,
  assembly: /((?:#\s|\/\/|;).*)/,
};

export function Code({ code: { clusters, shown }, jit, revision, send }: CodeProps) {
  const [wanted, setWanted] = useState(shown?.cluster ?? null);
  const [form, setForm] = useState<Form>(shown?.cluster ? shown.form : "loops");
  useEffect(() => send({ type: "code", cluster: wanted, form }), [send, wanted, form, revision]);
  if (!shown) return <Empty>Waiting for the kernel…</Empty>;

  const cluster = clusters.some(({ name }) => name === wanted) ? wanted : null;
  const ready = shown.cluster === cluster && (cluster === null || shown.form === form);
  return (
    <div className="wb-listings">
      <div className="wb-sources">
        <Choices
          label="Code of"
          className="wb-source-list"
          choices={[{ name: null, size: 0 }, ...clusters].map(({ name, size }) => [
            name,
            <>
              {name ?? "Plan"} <small>{name ? count(size, "node") : "Python"}</small>
            </>,
          ])}
          chosen={cluster}
          onChoose={setWanted}
        />
        {clusters.length === 0 && (
          <p className="wb-muted">
            {jit
              ? "No cluster formed. Select a node to see why it is in none."
              : "Switch on JIT to see loops, LLVM IR and assembly too."}
          </p>
        )}
      </div>
      <div className="wb-listing" aria-busy={!ready}>
        <header>
          {cluster !== null && (
            <Choices
              label="Form"
              className="wb-forms"
              choices={FORMS}
              chosen={form}
              onChoose={setForm}
            />
          )}
          <span className="wb-muted" role="status">
            {!ready
              ? "Waiting for the kernel…"
              : cluster === null
                ? "Each device runs one of these functions in every step."
                : shown.shapes.length > 0 && `for inputs of shape ${shown.shapes.join(", ")}`}
          </span>
        </header>
        <Listing key={`${shown.cluster} ${shown.form}`} {...shown} />
      </div>
    </div>
  );
}

const Listing = memo(function Listing(listing: NonNullable<CodeDocument["shown"]>) {
  const { text, form, moreLines } = listing;
  return (
    <div className="wb-code" role="region" aria-label="Listing" tabIndex={0}>
      {text.split(COMMENTS[form]).map((part, at) => (at % 2 ? <i key={at}>{part}</i> : part))}
      {moreLines > 0 && <i>{`\n… and ${count(moreLines, "more line")}, in session.explain(…)`}</i>}
    </div>
  );
});
