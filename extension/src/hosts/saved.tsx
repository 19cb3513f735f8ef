/** The views of a snapshot. The selection is kept here, and saved answers stand in for Python. */
import { type ReactNode, useCallback, useState } from "react";
import { createRoot } from "react-dom/client";

import { Alert } from "../controls";
import type { Answer, Snapshot, Stored } from "../documents";
import { Frame } from "../Frame";
import { type Host, HostContext } from "../host";
import { migrated, unpacked } from "./snapshot";
import { VIEWS } from "./views";

interface SavedHost extends Omit<Host, "live"> {
  /** A line below the view, such as how to bring it back to life. */
  note?: string;
}

/** Draws a snapshot in `element`, and returns a function that takes it away again. */
export function mountSaved(
  snapshot: Snapshot | Stored,
  element: HTMLElement,
  { note, ...host }: SavedHost = {},
): () => void {
  const root = createRoot(element);
  let mounted = true;
  const show = (view: ReactNode) => mounted && root.render(view);
  const read = async () => migrated("packed" in snapshot ? await unpacked(snapshot) : snapshot);
  read()
    .then((current) =>
      show(
        <HostContext value={{ ...host, live: false }}>
          <Frame view={current.kind} documents={Object.values(current.documents)}>
            <Saved snapshot={current} note={note} />
          </Frame>
        </HostContext>,
      ),
    )
    .catch((error: Error) =>
      show(
        <Frame view="unreadable" documents={[]}>
          <Alert>This output cannot be shown. {error.message}</Alert>
        </Frame>,
      ),
    );
  return () => {
    mounted = false;
    root.unmount();
  };
}

function Saved({ snapshot, note }: { snapshot: Snapshot; note?: string }) {
  const { kind, answers, omitted = [] } = snapshot;
  const [documents, setDocuments] = useState(snapshot.documents);
  const [selection, onSelect] = useState(snapshot.selection ?? []);
  const send = useCallback(
    (command: Answer["ask"]) => {
      const answer = answers?.find(({ ask }) =>
        Object.entries(ask).every(([key, value]) => command[key] === value),
      );
      if (answer)
        setDocuments((others) => ({ ...others, [command.type as string]: answer.document }));
    },
    [answers],
  );
  const View = VIEWS[kind];
  return (
    <>
      {Object.keys(documents).length > 0 && (
        <View {...documents} {...{ selection, onSelect, send }} />
      )}
      {(note || omitted.length > 0) && (
        <p className="wb-saved-note" role="note">
          {omitted.length > 0 && <b>{omitted.join(" ")} </b>}
          {note}
        </p>
      )}
    </>
  );
}
