/** A feed's value as text, and the output that replaces it after each step. */
import { useContext, useMemo, useState } from "react";

import type { Feed, GraphDocument, Output } from "../documents";
import { HostContext } from "../host";
import type { Send } from "./commands";

interface FeedEditorProps {
  feed: Feed;
  graph: GraphDocument;
  running: boolean;
  send: Send;
}

const MAX_CHOICES = 200;

export function FeedEditor({
  feed: { tensor, text, revision, hint, follows },
  graph,
  running,
  send,
}: FeedEditorProps) {
  // What is typed stays in the box, whatever a run feeds back, until Python has answered it.
  const [typed, setTyped] = useState<{ text: string; sentAt?: number } | null>(null);
  if (typed?.sentAt !== undefined && typed.sentAt !== revision) setTyped(null);
  const { live } = useContext(HostContext);
  function commit() {
    if (!typed || typed.sentAt !== undefined) return;
    send({ type: "feed", tensor, text: typed.text });
    setTyped({ ...typed, sentAt: revision });
  }
  // A box that is rewritten loses its selection, so during a run the focused one holds still.
  const [held, setHeld] = useState<{ text: string; revision: number } | null>(null);
  if (held && (held.revision !== revision || (!running && held.text !== text)))
    setHeld({ text, revision });
  // Results come late in a graph, so a long list keeps its end.
  const fitting = useMemo(() => feedbackChoices(graph, tensor), [graph, tensor]);
  const choices = new Set(fitting.slice(-MAX_CHOICES));
  if (follows) choices.add(follows);
  return (
    <fieldset className="wb-feed" disabled={!live}>
      <input
        className="wb-code"
        aria-label={`Value fed to ${tensor}`}
        title="A number, a list such as [[1], [2]], or ones, zeros or random"
        placeholder={hint}
        spellCheck={false}
        value={typed?.text ?? held?.text ?? text}
        onChange={(event) => setTyped({ text: event.target.value })}
        onKeyDown={({ key }) => {
          if (key === "Enter") commit();
          if (key === "Escape") setTyped(null);
        }}
        onFocus={() => setHeld({ text, revision })}
        onBlur={() => {
          commit();
          setHeld(null);
        }}
      />
      <select
        aria-label={`Output fed back into ${tensor}`}
        value={follows ?? ""}
        onChange={(event) =>
          send({ type: "feed_back", tensor, output: event.target.value || null })
        }
      >
        <option value="">same at every step</option>
        {[...choices].map((output) => (
          <option key={output} value={output}>
            then feed back {output}
          </option>
        ))}
      </select>
    </fieldset>
  );
}

/** The computed tensors that could be fed as `tensor`. Python has the last word on unknown shapes. */
export function feedbackChoices({ nodes }: GraphDocument, tensor: string): string[] {
  const input = nodes.flatMap(({ outputs }) => outputs).find((output) => output.tensor === tensor);
  const fits = ({ dtype, shape }: Output) =>
    dtype === input?.dtype && (shape === input.shape || `${shape}${input.shape}`.includes("?"));
  return nodes
    .flatMap(({ inputs, outputs }) => (inputs.length > 0 ? outputs : []))
    .filter((output) => output.tensor !== tensor && fits(output))
    .map((output) => output.tensor);
}
