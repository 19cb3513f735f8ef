import { LabIcon } from "@jupyterlab/ui-components";

function icon(name: string, shapes: string, colour: string): LabIcon {
  const svgstr = `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <g class="jp-icon-selectable" fill="${colour}">${shapes}</g></svg>`;
  return new LabIcon({ name: `dataflow-workbench:${name}`, svgstr });
}

const GRAPH = `<rect x="1" y="3" width="8" height="6" rx="1.5"/>
  <rect x="1" y="15" width="8" height="6" rx="1.5"/>
  <rect x="15" y="9" width="8" height="6" rx="1.5"/>
  <path d="M9 5.2h3.8v6H15v1.6h-2.2v6H9v-1.6h2.2V6.8H9z"/>`;
const BARS = `<rect x="2" y="4" width="9" height="4" rx="1"/>
  <rect x="7" y="10" width="12" height="4" rx="1"/>
  <rect x="15" y="16" width="7" height="4" rx="1"/>`;
const BOOK = `<path d="M2 4.5c3-1 6.2-.8 9.2 1v14.5c-3-1.8-6.2-2-9.2-1z"/>
  <path d="M22 4.5c-3-1-6.2-.8-9.2 1v14.5c3-1.8 6.2-2 9.2-1z"/>`;

export const graphIcon = icon("graph", GRAPH, "#2f8fdc");
export const traceIcon = icon("trace", BARS, "#e69500");
export const lessonsIcon = icon("lessons", BOOK, "#2f8fdc");
export const panelIcon = icon("panel", GRAPH, "var(--jp-inverse-layout-color3)");
