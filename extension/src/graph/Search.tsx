/** Finds nodes by name or op type. */
import { type KeyboardEvent, useId, useMemo, useState } from "react";

import type { GraphNode } from "../documents";
import { search } from "./queries";

interface SearchProps {
  nodes: GraphNode[];
  onPick: (names: string[]) => void;
}

const PAGE = 7;

export function Search({ nodes, onPick }: SearchProps) {
  const id = useId();
  const [{ query, at, listing }, setState] = useState({ query: "", at: 0, listing: false });
  const found = useMemo(() => search(nodes, query), [nodes, query]);
  const start = at - (at % PAGE);
  const expanded = listing && query.trim() !== "";

  function pick(index: number, all = false) {
    const names = (all ? found : found.slice(index, index + 1)).map(({ name }) => name);
    if (names.length > 0) onPick(names);
    setState({ query, at: index, listing: names.length === 0 }); // it says that none was found
  }

  function onKeyDown(event: KeyboardEvent) {
    const moved = (by: number) => (at + by + found.length) % (found.length || 1);
    if (event.key === "Enter") pick(listing ? at : moved(1), event.shiftKey);
    else if (event.key === "ArrowDown")
      setState({ query, at: moved(listing ? 1 : 0), listing: true });
    else if (event.key === "ArrowUp")
      setState({ query, at: moved(listing ? -1 : 0), listing: true });
    else if (event.key === "Escape")
      setState({ query: listing ? query : "", at: 0, listing: false });
    else return;
    event.preventDefault();
  }

  return (
    <div className="wb-search">
      <input
        role="combobox"
        aria-label="Find a node by name or op type"
        aria-expanded={expanded}
        aria-controls={id}
        aria-activedescendant={expanded && found[at] ? `${id}-${at}` : undefined}
        placeholder="Find a node"
        spellCheck={false}
        value={query}
        onChange={(event) => setState({ query: event.target.value, at: 0, listing: true })}
        onKeyDown={onKeyDown}
        onClick={() => setState({ query, at, listing: true })}
        onBlur={() => setState({ query, at, listing: false })}
      />
      {expanded && (
        // A press here must leave the focus in the box, or the list would close under it.
        <div className="wb-matches" onMouseDown={(event) => event.preventDefault()}>
          <div id={id} role="listbox" aria-label="Matches">
            {found.slice(start, start + PAGE).map(({ name, op }, offset) => (
              <div
                key={name}
                id={`${id}-${start + offset}`}
                role="option"
                aria-selected={start + offset === at}
                title={name}
                onClick={() => pick(start + offset)}
              >
                <span>
                  <bdi>{name}</bdi>
                </span>
                <span className="wb-muted">{op}</span>
              </div>
            ))}
          </div>
          <p className="wb-muted" role="status">
            {found.length === 0
              ? "No node has that in its name or op type."
              : `${at + 1} of ${found.length.toLocaleString("en")} · ↓ for more · Shift+Enter selects all`}
          </p>
        </div>
      )}
    </div>
  );
}
