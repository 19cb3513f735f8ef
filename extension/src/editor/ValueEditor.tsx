/** A constant's value: a grid while it is small, a list to type, and generators. */
import { type ClipboardEvent, type KeyboardEvent, useState } from "react";

import { Button, Section, useDraft } from "../controls";
import { type Cells, isTable, resized } from "./cells";
import { TextBox } from "./fields";
import type { Edit, Generator, ValueForm } from "./protocol";

interface ValueProps {
  node: string;
  form: ValueForm;
  edit: (edit: Edit) => void;
}

export function ValueEditor({ title, node, form, edit }: ValueProps & { title: string }) {
  const [shape, setShape] = useDraft(form.shape, 0);
  const [generator, setGenerator] = useState<Generator>("random");
  const generate = () => edit({ kind: "generate", node, generator, shape });
  return (
    <Section title={title}>
      {form.cells?.[0]?.length ? <CellGrid {...{ node, form, edit }} /> : null}
      <TextBox
        label="Value as a list"
        title="A number, or a list such as [[3, 2], [-1, 0]]"
        placeholder="Too large to show. Type over it."
        text={form.text}
        onCommit={(text) => edit({ kind: "set_value", node, text })}
      />
      <div className="wb-generate">
        <select
          aria-label="Generator"
          value={generator}
          onChange={(event) => setGenerator(event.target.value as Generator)}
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
function CellGrid({ node, form, edit }: ValueProps) {
  const [draft, setDraft] = useDraft(JSON.stringify(form.cells), 0);
  const cells = JSON.parse(draft) as Cells;
  const [rows, columns] = [cells.length, cells[0]!.length];
  const widest = Math.min(Math.max(...form.cells!.flat().map(({ length }) => length)), 6) + 2;
  const [edited, setEdited] = useState(false);

  function commit(next: Cells) {
    setEdited(false);
    edit({ kind: "set_cells", node, cells: next });
  }

  function type(row: number, column: number, text: string) {
    setEdited(true);
    cells[row]![column] = text;
    setDraft(JSON.stringify(cells));
  }

  function onPaste(event: ClipboardEvent) {
    const text = event.clipboardData.getData("text/plain");
    if (!isTable(text)) return;
    event.preventDefault();
    setEdited(false);
    edit({ kind: "paste_value", node, text });
  }

  function onKeyDown(event: KeyboardEvent<HTMLElement>) {
    const boxes = [...event.currentTarget.querySelectorAll("input")];
    const by = { ArrowDown: columns, ArrowUp: -columns }[event.key];
    if (by) boxes[boxes.indexOf(event.target as HTMLInputElement) + by]?.focus();
    else if (event.key === "Enter") commit(cells);
    else return;
    event.preventDefault();
  }

  const stepper = (noun: string, size: number, sized: (size: number) => Cells) => {
    const resize = (by: number) => () => {
      setDraft(JSON.stringify(sized(size + by)));
      commit(sized(size + by));
    };
    return (
      <span>
        {noun}s
        <Button
          compact
          icon="minus"
          label={`Remove a ${noun}`}
          disabled={size <= 1}
          onClick={resize(-1)}
        />
        <Button
          compact
          icon="plus"
          label={`Add a ${noun}`}
          disabled={size >= form.limit}
          onClick={resize(1)}
        />
      </span>
    );
  };
  return (
    <div
      className="wb-cells"
      onBlur={({ currentTarget, relatedTarget }) => {
        if (edited && !currentTarget.contains(relatedTarget)) commit(cells);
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
              spellCheck={false}
              value={text}
              onFocus={(event) => event.target.select()}
              onChange={(event) => type(row, column, event.target.value)}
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
