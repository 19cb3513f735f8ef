/** A row of tabs. Only the open one is rendered. */
import { type KeyboardEvent, type ReactNode, useId, useState } from "react";

export function Tabs({ tabs, first }: { tabs: Record<string, ReactNode>; first: string }) {
  const id = useId();
  const names = Object.keys(tabs);
  const [open, setOpen] = useState(names.indexOf(first));

  function onKeyDown(event: KeyboardEvent) {
    const by = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (!by) return;
    const next = (open + by + names.length) % names.length;
    setOpen(next);
    (event.currentTarget.children[next] as HTMLElement).focus();
  }

  return (
    <div className="wb-tabs">
      <div role="tablist" aria-label="Results" onKeyDown={onKeyDown}>
        {names.map((name, index) => (
          <button
            key={name}
            id={`${id}-${index}`}
            type="button"
            role="tab"
            aria-selected={index === open}
            tabIndex={index === open ? 0 : -1}
            onClick={() => setOpen(index)}
          >
            {name}
          </button>
        ))}
      </div>
      <div role="tabpanel" aria-labelledby={`${id}-${open}`}>
        {tabs[names[open]!]}
      </div>
    </div>
  );
}
