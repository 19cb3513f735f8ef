/** The Passes tab: one pass at a time, drawn with what it changed, beside its reasons. */
import { useContext, useEffect, useMemo, useState } from "react";

import { Empty } from "../controls";
import type { GraphDocument, Mark, Note, PassesDocument, Stage } from "../documents";
import { Canvas } from "../graph/Canvas";
import { HostContext } from "../host";
import type { Selecting } from "../selection";
import type { Send } from "../workbench/commands";
import { Choices } from "./Choices";
import { ScopedBuffers } from "./ScopedBuffers";

interface PassesProps extends Selecting {
  passes: PassesDocument;
  revision: number;
  send: Send;
}

const NAMES_SHOWN = 3;

export function Passes({ passes: { stages, shown }, revision, send, ...selecting }: PassesProps) {
  const [stage, setStage] = useState(shown?.name ?? null);
  useEffect(() => send({ type: "passes", stage }), [send, stage, revision]);
  const { live } = useContext(HostContext);
  if (!shown) return <Empty>{live ? "Waiting for the kernel…" : "No passes were saved."}</Empty>;
  return (
    <div className="wb-passes">
      <Choices
        label="Pass"
        className="wb-pipeline"
        choices={stages.map(({ name, counts }) => [
          name,
          <>
            {name}
            <Tally counts={counts} />
          </>,
        ])}
        chosen={stage ?? shown.name}
        onChoose={setStage}
      />
      <div className="wb-stage">
        <Drawing graph={shown.graph} {...selecting} />
        <Notes stage={shown} {...selecting} />
      </div>
      <ScopedBuffers stage={shown} {...selecting} />
    </div>
  );
}

function Tally({ counts }: { counts: Partial<Record<Mark, number>> }) {
  const { added = 0, removed = 0, rewritten = 0, rewired = 0, "in place": reused = 0 } = counts;
  const parts = [
    ["added", "+", added],
    ["removed", "−", removed],
    ["rewritten", "~", rewritten + rewired + reused],
  ] as const;
  return (
    <small>
      {parts.map(
        ([mark, sign, n]) =>
          n > 0 && (
            <span key={mark} data-mark={mark} title={`${n} ${mark}`}>
              {sign}
              {n}
            </span>
          ),
      )}
    </small>
  );
}

/** The selection is always of the user's nodes. Here it shows on the nodes made from them. */
function Drawing({ graph, selection, onSelect }: Selecting & { graph: GraphDocument }) {
  const [picked, setPicked] = useState<{ graph: GraphDocument; here: string[]; for: string }>();
  const here = useMemo(() => {
    if (picked?.graph === graph && picked.for === selection.join()) return picked.here;
    const selected = new Set(selection);
    return graph.nodes
      .filter(({ origins }) => origins?.some((name) => selected.has(name)))
      .map(({ name }) => name);
  }, [graph, selection, picked]);

  function pick(names: string[]) {
    const wanted = new Set(names);
    const origins = graph.nodes.flatMap((node) => (wanted.has(node.name) && node.origins) || []);
    const users = [...new Set(origins)];
    setPicked({ graph, here: names, for: users.join() });
    onSelect(users);
  }
  return <Canvas graph={graph} selection={here} onSelect={pick} />;
}

function Notes({ stage, selection, onSelect }: Selecting & { stage: Stage }) {
  const selected = new Set(selection);
  return (
    <aside className="wb-inspector" aria-label="What the pass did">
      <h4>{stage.name}</h4>
      <p className="wb-muted">{stage.purpose}</p>
      {stage.notes.length === 0 && <p>It changed nothing in this step. {stage.hint}</p>}
      {stage.notes.map((note, index) => (
        <button
          key={index}
          type="button"
          className="wb-pass-note"
          aria-pressed={note.nodes.some((name) => selected.has(name))}
          onClick={() => onSelect(note.nodes)}
        >
          <span>
            <b>{subjectOf(note)}</b> → {note.result}
          </span>
          <span className="wb-muted">{note.reason}</span>
        </button>
      ))}
      {stage.moreNotes > 0 && (
        <p className="wb-muted">and {stage.moreNotes} more, which session.explain lists</p>
      )}
    </aside>
  );
}

function subjectOf({ nodes }: Note): string {
  const rest = nodes.length - NAMES_SHOWN;
  return nodes.slice(0, NAMES_SHOWN).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}
