/** A constant's value: a grid while it is small, a list to type, and generators. */
import { type ClipboardEvent, type KeyboardEvent, useContext, useState } from "react";

import { Button, Section } from "../controls";
import type { ValueForm } from "../documents";
import { type Cells, isTable, resized } from "./cells";
import { backToCanvas, RefusedNote, TextBox, useEntry } from "./fields";
import { EditingContext } from "./useEditing";

interface ValueProps {
  node: string;
  form: ValueForm;
}

export function ValueEditor({ title, node, form }: ValueProps & { title: string }) {
  const { edit } = useContext(EditingContext)!;
  const { refused, note } = form;
  const [typedShape, setShape] = useState<string | null>(null);
  const shape = typedShape ?? form.shape;
  const [generator, setGenerator] = useState("random");
  const generate = () => edit({ kind: "generate", node, generator, shape });
  const takeBack = () => edit({ kind: "take_back", node, attr: "value" });
  return (
    <Section title={title}>
      {form.cells && <CellGrid {...{ node, form, takeBack }} />}
      <TextBox
        label="Value as a list"
        title="A number, or a list such as [[3, 2], [-1, 0]]"
        placeholder="Too large to show. Type over it."
        text={refused?.text ?? form.text}
        editFor={(text) => ({ kind: "set_value", node, text })}
        takeBack={refused?.text === undefined ? undefined : takeBack}
      />
      {refused && <RefusedNote {...{ refused, takeBack }} />}
      {note && (
        <p className="wb-muted" role="status">
          {note}
        </p>
      )}
      <div className="wb-generate">
        <select
          aria-label="Generator"
          value={generator}
          onChange={(event) => setGenerator(event.target.value)}
        >
          {form.generators.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
        <input
          className="wb-code"
          aria-label="Size to generate"
          title="A shape, such as 100, 100"
          placeholder="3, 3"
          value={shape}
          onChange={(event) => setShape(event.target.value)}
          onKeyDown={({ key }) => key === "Enter" && generate()}
        />
        <Button label="Fill" hint="Replace the value with a generated one" onClick={generate} />
      </div>
    </Section>
  );
}

/** The cells go to Python together, when the grid is left, so that typing is never interrupted. */
function CellGrid({ node, form, takeBack }: ValueProps & { takeBack: () => void }) {
  const { edit } = useContext(EditingContext)!;
  const refused = form.refused?.cells ? form.refused : undefined;
  const entry = useEntry(refused?.cells ?? form.cells!, (cells) => ({
    kind: "set_cells",
    node,
    cells,
  }));
  const cells = entry.shown;
  const [rows, columns] = [cells.length, cells[0]!.length];
  const widest = Math.min(Math.max(...form.cells!.flat().map(({ length }) => length)), 6) + 2;
  const isFaulty = (row: number, column: number) =>
    refused && entry.settled && (!refused.cell || refused.cell.join() === `${row},${column}`);

  function onPaste(event: ClipboardEvent) {
    const text = event.clipboardData.getData("text/plain");
    if (!isTable(text)) return;
    event.preventDefault();
    entry.leave(); // so that it is kept if the table is refused
    edit({ kind: "paste_value", node, text });
  }

  function onKeyDown(event: KeyboardEvent<HTMLElement>) {
    const boxes = [...event.currentTarget.querySelectorAll("input")];
    const by = { ArrowDown: columns, ArrowUp: -columns }[event.key];
    if (by) boxes[boxes.indexOf(event.target as HTMLInputElement) + by]?.focus();
    else if (event.key === "Enter") entry.enter();
    else if (event.key === "Escape") {
      entry.drop();
      if (refused) takeBack();
      backToCanvas(event.currentTarget);
    } else return;
    event.preventDefault();
  }

  const stepper = (noun: string, size: number, sized: (size: number) => Cells) => (
    <span>
      {noun}s
      <Button
        compact
        icon="minus"
        label={`Remove a ${noun}`}
        disabled={size <= 1}
        onClick={() => entry.send(sized(size - 1))}
      />
      <Button
        compact
        icon="plus"
        label={`Add a ${noun}`}
        disabled={size >= form.limit}
        onClick={() => entry.send(sized(size + 1))}
      />
    </span>
  );
  return (
    <div
      className="wb-cells"
      onBlur={({ currentTarget, relatedTarget }) => {
        if (!currentTarget.contains(relatedTarget)) entry.leave();
      }}
    >
      <div
        role="group"
        aria-label="Cells"
        title="Paste a table to replace them all"
        style={{ gridTemplateColumns: `repeat(${columns}, minmax(${widest}ch, 1fr))` }}
        {...{ onPaste, onKeyDown }}
      >
        {cells.flatMap((texts, row) =>
          texts.map((text, column) => (
            <input
              key={`${row} ${column}`}
              className="wb-code"
              aria-label={`Row ${row + 1}, column ${column + 1}`}
              aria-invalid={isFaulty(row, column)}
              spellCheck={false}
              value={text}
              onFocus={(event) => event.target.select()}
              onChange={({ target }) =>
                entry.type(cells.with(row, texts.with(column, target.value)))
              }
            />
          )),
        )}
      </div>
      <p className="wb-muted">
        {stepper("row", rows, (size) => resized(cells, size, columns))}
        {stepper("column", columns, (size) => resized(cells, rows, size))}
      </p>
    </div>
  );
}
