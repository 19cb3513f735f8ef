/** A row of tabs, and the slider that picks the step for all. Only the open tab is rendered. */
import { type KeyboardEvent, type ReactNode, useId } from "react";

import { type Tab, TABS, useLinks } from "../linked";
import { LinkNotes } from "./LinkNotes";
import { StepSlider } from "./StepSlider";

interface TabsProps {
  /** A tab with nothing in it is left out. */
  tabs: Partial<Record<Tab, ReactNode>>;
  /** Small numbers beside the names. */
  counts?: Partial<Record<Tab, number>>;
}

export function Tabs({ tabs, counts }: TabsProps) {
  const id = useId();
  const { tab, openTab } = useLinks()!;
  const names = TABS.filter((name) => Boolean(tabs[name]));

  function onKeyDown(event: KeyboardEvent) {
    const at = names.indexOf(tab);
    const to = { ArrowRight: at + 1, ArrowLeft: at - 1, Home: 0, End: -1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    const next = (to + names.length) % names.length;
    openTab(names[next]!);
    (event.currentTarget.children[next] as HTMLElement).focus();
  }

  return (
    <div className="wb-tabs">
      <div className="wb-tab-bar">
        <div role="tablist" aria-label="Results" onKeyDown={onKeyDown}>
          {names.map((name) => (
            <button
              key={name}
              id={`${id}-${name}`}
              type="button"
              role="tab"
              aria-selected={name === tab}
              tabIndex={name === tab ? 0 : -1}
              onClick={() => openTab(name)}
            >
              {name}
              {!!counts?.[name] && <span className="wb-count">{counts[name]}</span>}
            </button>
          ))}
        </div>
        <StepSlider />
      </div>
      <div role="tabpanel" aria-labelledby={`${id}-${tab}`}>
        {tabs[tab]}
        <LinkNotes />
      </div>
    </div>
  );
}
