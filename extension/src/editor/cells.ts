/** A grid's cells, as text. Python reads the numbers. */

export type Cells = string[][];

/** From a spreadsheet, a CSV file, rows of numbers with spaces, or a list as Python prints it. */
export function pastedCells(text: string): Cells {
  const listed = /\[[^]*\]/.exec(text)?.[0].replace(/\n/g, " ");
  const rows = (listed ?? text).split(/[\]\n;]/).map((row) => row.replace(/\[/g, ""));
  return rows
    .map((row) =>
      // A spreadsheet's empty cell keeps its place, so that the columns after it do not shift.
      row.includes("\t") && !listed
        ? row.split("\t").map((cell) => cell.trim())
        : row.split(/[\s,]+/).filter(Boolean),
    )
    .filter((row) => row.some(Boolean));
}

/** Cut, or padded with zeros. */
export function resized(cells: Cells, rows: number, columns: number): Cells {
  return Array.from({ length: rows }, (_, row) =>
    Array.from({ length: columns }, (_, column) => cells[row]?.[column] ?? "0"),
  );
}

export function asList(cells: Cells): string {
  return `[${cells.map((row) => `[${row.join(", ")}]`).join(", ")}]`;
}
