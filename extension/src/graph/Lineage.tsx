/** The buttons that narrow the canvas to the ancestors or descendants of a node. */
import type { ReactNode } from "react";

import { Button, moveFocus } from "../controls";
import type { Only } from "./useDrawing";

interface LineageProps {
  selection: string[];
  only: Only | null;
  onChange: (only: Only | null) => void;
  /** More buttons for the same toolbar. */
  children: ReactNode;
}

const KINS = [
  ["ancestors", "Ancestors", "Show only the selected node and what it depends on"],
  ["descendants", "Descendants", "Show only the selected node and what depends on it"],
] as const;

export function Lineage({ selection, only, onChange, children }: LineageProps) {
  const name = selection.length === 1 ? selection[0] : undefined;
  return (
    <div className="wb-zoom" role="toolbar" aria-label="What is shown" onKeyDown={moveFocus}>
      {KINS.map(([kin, label, hint], index) => {
        const pressed = only?.kin === kin && (name === undefined || name === only.name);
        return (
          <Button
            key={kin}
            {...{ label, hint, pressed }}
            disabled={name === undefined && !pressed}
            tabIndex={index === 0 ? 0 : -1}
            onClick={() => onChange(pressed || name === undefined ? null : { name, kin })}
          />
        );
      })}
      {children}
    </div>
  );
}
