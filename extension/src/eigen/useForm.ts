/** The boxes' texts. Whatever Python sends, one that is being typed stays as it is. */
import { useState } from "react";

import type { MatrixDocument } from "../documents";

/** The texts in the boxes. */
export type Form = Required<Pick<MatrixDocument, "text" | "tol" | "maxSteps">>;

const FIELDS = ["text", "tol", "maxSteps"] as const;

export function useForm({ text, tol = "", maxSteps = "" }: MatrixDocument) {
  const known: Form = { text, tol, maxSteps };
  const [state, setState] = useState<{ known: Form; typed: Partial<Form> }>({ known, typed: {} });
  const { typed } = state;
  const answered = FIELDS.filter((field) => known[field] !== state.known[field]);
  if (answered.length > 0) {
    // Once Python has a text, the box follows Python again, and so any other view of this widget.
    const waiting = FIELDS.filter(
      (f) => f in typed && !(answered.includes(f) && typed[f] === known[f]),
    );
    setState({ known, typed: Object.fromEntries(waiting.map((field) => [field, typed[field]])) });
  }
  const shown = { ...known, ...typed };
  return {
    shown,
    /** The boxes that Python may not have seen as they are. */
    typed,
    isChanged: FIELDS.some((field) => shown[field] !== known[field]),
    type: (field: keyof Form, value: string) =>
      setState({ known, typed: { ...typed, [field]: value } }),
    /** For when the user asks for another matrix in place of the typed one. */
    dropText: () =>
      setState((now) => {
        const rest = { ...now.typed };
        delete rest.text;
        return { ...now, typed: rest };
      }),
  };
}

export type FormState = ReturnType<typeof useForm>;
