/** Where our JupyterLab extension leaves its services for live widgets, which are built apart. */

export interface Notebooks {
  /** Adds a code cell below the cell that holds `element`. */
  insertCell(element: HTMLElement, source: string): void;
}

export const NOTEBOOKS = Symbol.for("dataflow-workbench/notebooks");
export const page = globalThis as { [NOTEBOOKS]?: Notebooks };
