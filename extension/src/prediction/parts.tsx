/** What a prediction, a suggestion and a sweep have in common. */
import { Button } from "../controls";
import type { Send } from "../workbench/commands";

export function Assumptions({ lines, open }: { lines: string[]; open?: boolean }) {
  if (lines.length === 0) return null;
  return (
    <details className="wb-muted wb-assumptions" open={open}>
      <summary>What the prediction assumes</summary>
      <ul>
        {lines.map((line) => (
          <li key={line}>{line}</li>
        ))}
      </ul>
    </details>
  );
}

export function Dismiss({ label, send }: { label: string; send: Send }) {
  return (
    <Button compact icon="close" label={label} onClick={() => send({ type: "dismiss_what_if" })} />
  );
}
