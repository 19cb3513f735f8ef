/** The lists that open over the canvas: of ops to add, and of tensors to connect. */
import { useState } from "react";

import type { GraphDocument, PaletteDocument } from "../documents";
import type { Point } from "../graph/geometry";
import { nodeOf } from "../selection";
import { matchingOps, matchingTensors } from "./matching";
import { type Choice, Picker } from "./Picker";
import type { Editing, Question } from "./useEditing";

interface PopupProps {
  question: Question;
  editing: Editing;
  graph: GraphDocument;
  palette?: PaletteDocument | null;
  onAdd: (op: string, at?: Point, source?: string) => void;
}

const SIZE = { width: 280, height: 290 }; // as in styles/editor.css
const MARGIN = 8;

/** With a `source` to read, only ops that have an input are offered. */
export function opChoices(palette: PaletteDocument | null | undefined, source?: string) {
  const entries = palette?.entries.filter(({ inputs }) => !source || inputs.length > 0);
  if (!entries) return null;
  return (query: string): Choice[] =>
    matchingOps(entries, query).map(({ op, help, family }) => ({
      name: op,
      help,
      heading: query.trim() ? undefined : family,
    }));
}

export function Popup({ question, editing, graph, palette, onAdd }: PopupProps) {
  const { scene, edit, ask } = editing;
  const [opener] = useState(document.activeElement as HTMLElement | null);
  const close = () => {
    ask(null);
    opener?.focus({ preventScroll: true });
  };

  const { x, y, zoom } = scene.view.viewport;
  const card = question.about === "input" && scene.shown.layout.boxes.get(question.target);
  const under = card ? { x: card.x + card.width / 2, y: card.y + card.height + MARGIN } : undefined;
  const at = question.about === "op" ? question.at : under;
  const within = (wanted: number, most: number) =>
    Math.max(Math.min(wanted, most - MARGIN), MARGIN);
  const centre = at ? x + at.x * zoom : scene.size.width / 2;
  const style = {
    left: within(centre - SIZE.width / 2, scene.size.width - SIZE.width),
    top: within(at ? y + at.y * zoom : 0, scene.size.height - SIZE.height),
  };

  function forOp({ at, source }: Question & { about: "op" }) {
    return {
      label: source ? `Add an op that reads ${source}` : "Add an op",
      placeholder: "Search, such as matmul or /",
      choicesFor: opChoices(palette, source),
      onPick: (op: string) => {
        close();
        onAdd(op, at, source);
      },
    };
  }

  function forInput({ target, ports: [port = null, ...rest] }: Question & { about: "input" }) {
    const named = graph.nodes.find(({ name }) => name === target)?.ports?.[port ?? -1]?.name;
    return {
      label: port === null ? `Run ${target} after` : `Input ${named ?? port} of ${target}`,
      placeholder: "Search the nodes",
      choicesFor: (query: string) =>
        matchingTensors(graph, target, query).map(({ tensor, op, type }) => ({
          name: tensor,
          aside: type || op,
        })),
      onPick: (tensor: string) => {
        edit({ kind: "connect", source: port === null ? nodeOf(tensor) : tensor, target, port });
        if (rest.length > 0) ask({ about: "input", target, ports: rest });
        else close();
      },
    };
  }

  const picker = question.about === "op" ? forOp(question) : forInput(question);
  return (
    <div className="wb-popup" style={style} data-no-picture>
      <h4>{picker.label}</h4>
      <Picker {...picker} onClose={close} />
    </div>
  );
}
