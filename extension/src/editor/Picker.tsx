/** A search box over a list, from which the arrows and Enter, or a click, pick one choice. */
import {
  type DragEvent,
  Fragment,
  type KeyboardEvent,
  useEffect,
  useId,
  useRef,
  useState,
} from "react";

export interface Choice {
  name: string;
  /** Beside the name. */
  aside?: string;
  /** Under it. */
  help?: string;
  /** Shown above the first of the choices that share it. */
  heading?: string;
}

interface PickerProps {
  label: string;
  placeholder: string;
  /** Null while they have yet to come from the kernel. */
  choicesFor: ((query: string) => Choice[]) | null;
  onPick: (name: string) => void;
  /** With it, the picker takes the focus, and asks to be closed when it loses it. */
  onClose?: () => void;
  onDragStart?: (event: DragEvent, name: string) => void;
}

const MAX_LISTED = 300;

export function Picker(props: PickerProps) {
  const { label, placeholder, choicesFor, onPick, onClose, onDragStart } = props;
  const id = useId();
  const [{ query, at }, setState] = useState({ query: "", at: 0 });
  const choices = choicesFor?.(query).slice(0, MAX_LISTED) ?? [];
  const [box, list] = [useRef<HTMLInputElement>(null), useRef<HTMLDivElement>(null)];
  const popup = onClose !== undefined;
  useEffect(() => {
    if (popup) box.current!.focus({ preventScroll: true });
  }, [popup, box]);

  // Only the list scrolls: scrollIntoView would move the notebook too.
  useEffect(() => {
    const within = list.current!;
    const row = within.querySelector<HTMLElement>("[aria-selected=true]");
    const least = row ? row.offsetTop + row.offsetHeight - within.clientHeight : 0;
    const most = row && at > 0 ? row.offsetTop : 0;
    within.scrollTop = Math.min(Math.max(within.scrollTop, least), most);
  }, [at, query, list]);

  function onKeyDown(event: KeyboardEvent) {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (by) setState({ query, at: (at + by + choices.length) % (choices.length || 1) });
    else if (event.key === "Enter" && choices[at]) {
      setState({ query: "", at: 0 });
      onPick(choices[at].name);
    } else if (event.key === "Escape") {
      setState({ query: "", at: 0 });
      onClose?.();
    } else return;
    event.preventDefault();
  }

  return (
    <div className="wb-picker">
      <input
        ref={box}
        role="combobox"
        aria-label={label}
        aria-expanded
        aria-controls={id}
        aria-activedescendant={choices[at] && `${id}-${at}`}
        placeholder={placeholder}
        spellCheck={false}
        value={query}
        onChange={(event) => setState({ query: event.target.value, at: 0 })}
        onKeyDown={onKeyDown}
        onBlur={onClose}
      />
      <div
        id={id}
        ref={list}
        role="listbox"
        aria-label="Choices"
        tabIndex={-1}
        onMouseDown={(event) => popup && event.preventDefault()} // or it would close under the press
      >
        {choices.map(({ name, aside, help, heading }, index) => (
          <Fragment key={`${heading} ${name}`}>
            {heading !== choices[index - 1]?.heading && <h5 aria-hidden>{heading}</h5>}
            <div
              id={`${id}-${index}`}
              role="option"
              aria-selected={index === at}
              title={help}
              data-choice={name}
              draggable={onDragStart !== undefined}
              onDragStart={(event) => onDragStart?.(event, name)}
              onClick={() => onPick(name)}
            >
              <b>{name}</b>
              {aside && <small>{aside}</small>}
              {help && <p>{help}</p>}
            </div>
          </Fragment>
        ))}
      </div>
      {choices.length === 0 && (
        <p className="wb-muted" role="status">
          {!choicesFor ? "Waiting for Python…" : query ? "Nothing matches." : "Add a node first."}
        </p>
      )}
    </div>
  );
}
