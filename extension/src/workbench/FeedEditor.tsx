/** A feed's value as text, and the output that replaces it after each step. */
import { useContext, useMemo } from "react";

import { useDraft } from "../controls";
import type { Feed, GraphDocument, Output } from "../documents";
import { HostContext } from "../host";
import type { Send } from "./commands";

interface FeedEditorProps {
  feed: Feed;
  graph: GraphDocument;
  send: Send;
}

const MOST_CHOICES = 200;

export function FeedEditor({
  feed: { tensor, text, revision, hint, follows },
  graph,
  send,
}: FeedEditorProps) {
  const [draft, setDraft] = useDraft(text, revision);
  const { live } = useContext(HostContext);
  const commit = () => draft !== text && send({ type: "feed", tensor, text: draft });
  // Results come late in a graph, so a long list keeps its end.
  const fitting = useMemo(() => feedbackChoices(graph, tensor), [graph, tensor]);
  const choices = new Set(fitting.slice(-MOST_CHOICES));
  if (follows) choices.add(follows);
  return (
    <fieldset className="wb-feed" disabled={!live}>
      <input
        className="wb-code"
        aria-label={`Value fed to ${tensor}`}
        title="A number, a list such as [[1], [2]], or ones, zeros or random"
        placeholder={hint}
        spellCheck={false}
        value={draft}
        onChange={(event) => setDraft(event.target.value)}
        onKeyDown={(event) => event.key === "Enter" && commit()}
        onBlur={commit}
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
