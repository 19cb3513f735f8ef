/** A grid's cells, as text. Python reads the numbers. */

export type Cells = string[][];

/** Whether pasted text is more than one cell's. A lone comma may be a decimal mark. */
export function isTable(text: string): boolean {
  return /[\s;[]|,.*,/.test(text.trim());
}

/** Cut, or padded with zeros. */
export function resized(cells: Cells, rows: number, columns: number): Cells {
  return Array.from({ length: rows }, (_, row) =>
    Array.from({ length: columns }, (_, column) => cells[row]?.[column] ?? "0"),
  );
}
