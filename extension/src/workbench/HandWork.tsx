/** Speaks up about hand work only when the canvas is not simply what the notebook keeps. */
import { type ReactNode, useContext } from "react";

import { Button } from "../controls";
import type { HandWorkDocument } from "../documents";
import { HostContext } from "../host";
import type { Send } from "./commands";

export function HandWork({ work, send }: { work: HandWorkDocument; send: Send }) {
  const hasExtension = useContext(HostContext).insertCell !== undefined;
  const { hasCell, edited, restored, waiting, aside, unreadable, problem, leftOut } = work;
  const offers = aside + Number(waiting);
  const discard = <Button label="Discard them" onClick={() => send({ type: "discard_work" })} />;
  return (
    <>
      {edited && !(hasCell && hasExtension) && (
        <Note warns>
          This notebook cannot keep your edits. Copy them from the Code tab, or call the graph’s
          save(path).
        </Note>
      )}
      {(problem ?? unreadable) && (
        <Note warns buttons={unreadable && discard}>
          {problem ?? unreadable}
        </Note>
      )}
      {leftOut.length > 0 && (
        <Note warns>
          Too large for the notebook, which keeps the graph without it: {leftOut.join(", ")}. Make
          such a value in code, or call the graph’s save(path).
        </Note>
      )}
      {restored && (
        <Note
          buttons={
            <Button label="Take them back" onClick={() => send({ type: "take_back_work" })} />
          }
        >
          Your earlier edits on this canvas have been made again.
        </Note>
      )}
      {offers > 0 && (
        <Note
          buttons={
            <>
              <Button label="Open them" onClick={() => send({ type: "open_work" })} />
              {discard}
            </>
          }
        >
          {waiting
            ? "This cell keeps edits of a graph that the code has not built this time. They come back when it has."
            : "This cell also keeps edits of another graph."}
          {offers > 1 && ` There are ${offers} such sets, and this is the latest.`}
        </Note>
      )}
    </>
  );
}

function Note(props: { warns?: boolean; buttons?: ReactNode; children: ReactNode }) {
  return (
    <div className="wb-hand-work" role="status" data-warns={props.warns}>
      <p>{props.children}</p>
      {props.buttons}
    </div>
  );
}
