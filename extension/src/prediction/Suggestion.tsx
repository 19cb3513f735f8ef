/** A suggested placement: what it would gain, and why each group of nodes goes where it does. */
import { useContext } from "react";

import { Button, DeviceChip } from "../controls";
import type { Suggested } from "../documents";
import { count, formatTime } from "../format";
import { HostContext } from "../host";
import { afterClick, type Selecting } from "../selection";
import type { Send } from "../workbench/commands";
import { Dismiss } from "./parts";

interface SuggestionProps extends Selecting {
  suggestion: Suggested;
  send: Send;
}

export function Suggestion({ suggestion, send, selection, onSelect }: SuggestionProps) {
  const { live } = useContext(HostContext);
  const { headline, method, moves, groups, moreGroups } = suggestion;
  const times = [{ name: "suggested", time: suggestion.time }, ...suggestion.alternatives];
  const longest = Math.max(...times.map(({ time }) => time), 1);
  const selected = new Set(selection);
  return (
    <section className="wb-panel wb-what-if" aria-label="Suggested placement">
      <div className="wb-panel-tools">
        <p className="wb-headline">{headline}</p>
        {live && moves.length > 0 && (
          <Button primary label="Apply" onClick={() => send({ type: "apply_suggestion" })} />
        )}
        {live && <Dismiss label="Dismiss the suggestion" send={send} />}
      </div>
      <div className="wb-alternatives">
        {times.map(({ name, time }) => (
          <div key={name}>
            <span>{name}</span>
            <span>{formatTime(time)}</span>
            <i style={{ width: `${(100 * time) / longest}%` }} />
          </div>
        ))}
      </div>
      <div className="wb-table-frame">
        <table className="wb-table">
          <tbody>
            {groups.map(({ nodes, names, device, reason }) => (
              <tr key={nodes[0]} data-selected={nodes.every((name) => selected.has(name))}>
                <td>
                  <DeviceChip device={device} />
                </td>
                <td>
                  <button
                    type="button"
                    className="wb-link"
                    onClick={(event) => onSelect(afterClick(selection, nodes, event))}
                  >
                    {names}
                  </button>
                </td>
                <td>{reason}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <p className="wb-muted">
        {moreGroups > 0 && `And ${count(moreGroups, "smaller group")}. `}
        {method}
      </p>
    </section>
  );
}
