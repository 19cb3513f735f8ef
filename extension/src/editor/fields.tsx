/**
 * The boxes of a form. What is typed goes to Python on Enter, or when the box is left.
 *
 * A box shows what was typed until Python has answered it, whatever is redrawn meanwhile. Python
 * keeps a value or an attr that it refused, and takes no step while the form shows one.
 */
import {
  type InputHTMLAttributes,
  useContext,
  useEffect,
  useEffectEvent,
  useRef,
  useState,
} from "react";

import type { Field, Refused } from "../documents";
import type { Edit } from "./protocol";
import { EditingContext } from "./useEditing";

/** The content of one box or grid: `given` by Python, or else typed since. */
export function useEntry<Typed>(given: Typed, editFor: (typed: Typed) => Edit) {
  const { editor, edit } = useContext(EditingContext)!;
  const [own, setOwn] = useState<{ typed: Typed; ticket?: number } | null>(null);
  if (own?.ticket !== undefined && own.ticket <= editor.answered) setOwn(null);
  // A key that moves the focus makes the box leave before it is drawn again.
  const unsent = useRef(false);

  function send(typed: Typed) {
    unsent.current = false;
    setOwn({ typed, ticket: edit(editFor(typed)) });
  }
  const leave = () => void (unsent.current && own && send(own.typed));
  const onRemoved = useEffectEvent(leave);
  useEffect(() => () => onRemoved(), []);

  return {
    shown: own ? own.typed : given,
    /** What is shown is Python's answer. */
    settled: own === null,
    send,
    leave,
    enter: () => void (own && send(own.typed)),
    type: (typed: Typed) => {
      unsent.current = true;
      setOwn({ typed });
    },
    drop: () => {
      unsent.current = false;
      setOwn(null);
    },
  };
}

interface TextBoxProps extends InputHTMLAttributes<HTMLInputElement> {
  label: string;
  text: string;
  editFor: (text: string) => Edit;
  /** `text` was refused, and this takes it back. */
  takeBack?: () => void;
  /** Enter hands the keyboard back to the canvas, as Escape does. */
  returns?: boolean;
}

export function TextBox({ label, text, editFor, takeBack, returns, ...rest }: TextBoxProps) {
  const entry = useEntry(text, editFor);
  return (
    <input
      className="wb-code"
      aria-label={label}
      aria-invalid={takeBack && entry.settled}
      spellCheck={false}
      value={entry.shown}
      onChange={(event) => entry.type(event.target.value)}
      onBlur={entry.leave}
      onKeyDown={({ key, currentTarget }) => {
        if (key === "Enter") entry.enter();
        if (key === "Escape") {
          entry.drop();
          takeBack?.();
        }
        if (key === "Escape" || (key === "Enter" && returns)) backToCanvas(currentTarget);
      }}
      {...rest}
    />
  );
}

export function backToCanvas(from: HTMLElement) {
  const surface = from.closest(".wb-stage")?.querySelector<HTMLElement>(".wb-canvas-surface");
  surface?.focus({ preventScroll: true });
}

/** Under a box whose entry was refused. */
export function RefusedNote({ refused, takeBack }: { refused: Refused; takeBack: () => void }) {
  return (
    <p className="wb-refused">
      {refused.message}{" "}
      <button type="button" className="wb-link" onClick={takeBack}>
        Take it back
      </button>
    </p>
  );
}

export function AttrField({ node, field }: { node: string; field: Field }) {
  const { attr, kind, text, choices, hint, refused } = field;
  const { edit } = useContext(EditingContext)!;
  const editFor = (text: string): Edit => ({ kind: "set_attr", node, attr, text });
  const takeBack = () => edit({ kind: "take_back", node, attr });
  return (
    <>
      <label className="wb-field" data-kind={kind}>
        <span>{attr}</span>
        {kind === "flag" ? (
          <input
            type="checkbox"
            checked={text === "true"}
            onChange={(event) => edit(editFor(String(event.target.checked)))}
          />
        ) : kind === "choice" ? (
          <select
            aria-label={attr}
            value={text}
            onChange={(event) => edit(editFor(event.target.value))}
          >
            {(choices.includes(text) ? choices : [text, ...choices]).map((choice) => (
              <option key={choice}>{choice}</option>
            ))}
          </select>
        ) : (
          <TextBox
            label={attr}
            placeholder={hint}
            title={hint}
            text={refused?.text ?? text}
            editFor={editFor}
            takeBack={refused && takeBack}
          />
        )}
      </label>
      {refused && <RefusedNote {...{ refused, takeBack }} />}
    </>
  );
}
