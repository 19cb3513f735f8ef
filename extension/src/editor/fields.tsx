/** The boxes of a form. What is typed goes to Python on Enter, or when the box is left. */
import { type InputHTMLAttributes, useRef } from "react";

import { useDraft } from "../controls";
import type { Field } from "./protocol";

interface TextBoxProps extends InputHTMLAttributes<HTMLInputElement> {
  label: string;
  text: string;
  onCommit: (text: string) => void;
  /** Enter and Escape hand the keyboard back to the canvas. */
  returns?: boolean;
}

/** A refused text stays in its box, to be corrected. Escape takes it back. */
export function TextBox({ label, text, onCommit, returns, ...rest }: TextBoxProps) {
  const [draft, setDraft] = useDraft(text, 0);
  const edited = useRef(false);
  const commit = () => {
    if (edited.current && draft !== text) onCommit(draft);
    edited.current = false;
  };
  return (
    <input
      className="wb-code"
      aria-label={label}
      spellCheck={false}
      value={draft}
      onChange={(event) => {
        edited.current = true;
        setDraft(event.target.value);
      }}
      onBlur={commit}
      onKeyDown={({ key, currentTarget }) => {
        if (key !== "Enter" && key !== "Escape") return;
        edited.current = key === "Enter";
        if (key === "Enter") commit();
        else setDraft(text);
        if (returns || key === "Escape") backToCanvas(currentTarget);
      }}
      {...rest}
    />
  );
}

function backToCanvas(from: HTMLElement) {
  const surface = from.closest(".wb-stage")?.querySelector<HTMLElement>(".wb-canvas-surface");
  surface?.focus({ preventScroll: true });
}

export function AttrField({ field, onCommit }: { field: Field; onCommit: (text: string) => void }) {
  const { attr, kind, text, choices, hint } = field;
  return (
    <label className="wb-field" data-kind={kind}>
      <span>{attr}</span>
      {kind === "flag" ? (
        <input
          type="checkbox"
          checked={text === "true"}
          onChange={(event) => onCommit(String(event.target.checked))}
        />
      ) : kind === "choice" ? (
        <select aria-label={attr} value={text} onChange={(event) => onCommit(event.target.value)}>
          {(choices.includes(text) ? choices : [text, ...choices]).map((choice) => (
            <option key={choice}>{choice}</option>
          ))}
        </select>
      ) : (
        <TextBox label={attr} placeholder={hint} title={hint} {...{ text, onCommit }} />
      )}
    </label>
  );
}
