/** A group of buttons of which one is chosen. It is one stop for Tab, and arrows move within it. */
import type { KeyboardEvent, ReactNode } from "react";

import { ARROWS } from "../controls";

interface ChoicesProps<T> {
  label: string;
  className: string;
  choices: [value: T, content: ReactNode][];
  chosen: T;
  onChoose: (value: T) => void;
}

export function Choices<T>({ label, className, choices, chosen, onChoose }: ChoicesProps<T>) {
  function onKeyDown(event: KeyboardEvent, index: number) {
    const by = ARROWS[event.key];
    if (!by) return;
    event.preventDefault();
    const next = (index + by + choices.length) % choices.length;
    onChoose(choices[next]![0]);
    (event.currentTarget.parentElement!.children[next] as HTMLElement).focus();
  }

  return (
    <div className={className} role="radiogroup" aria-label={label}>
      {choices.map(([value, content], index) => (
        <button
          key={index}
          type="button"
          role="radio"
          aria-checked={value === chosen}
          tabIndex={value === chosen ? 0 : -1}
          onClick={() => onChoose(value)}
          onKeyDown={(event) => onKeyDown(event, index)}
        >
          {content}
        </button>
      ))}
    </div>
  );
}
