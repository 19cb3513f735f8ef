/** What a card says, and how wide that is in the page's font. The sizes match styles/canvas.css. */
import type { GraphNode } from "../documents";
import type { Structure } from "./layout";

const LONGEST_NAME = 22;

/** A long name keeps its end, which is what tells it from the others in its scope. */
export function titleOf({ name, literal }: GraphNode): string {
  return literal ?? (name.length > LONGEST_NAME ? `…${name.slice(1 - LONGEST_NAME)}` : name);
}

/** A node that is named after its op, such as "Sum_1", need not say it twice. */
export function subtitleOf({ name, op }: GraphNode): string {
  return name.replace(/_\d+$/, "") === op ? "" : op;
}

export function measure(nodes: GraphNode[]): Structure["nodes"] {
  const context = document.createElement("canvas").getContext("2d")!;
  const themed = getComputedStyle(document.body).getPropertyValue("--jp-ui-font-family");
  const widths = (font: string, texts: string[]) => {
    context.font = `${font} ${themed || "system-ui, sans-serif"}`;
    return texts.map((text) => Math.ceil(context.measureText(text).width));
  };
  const titles = widths("600 14px", nodes.map(titleOf));
  const subtitles = widths("12px", nodes.map(subtitleOf));
  const [device] = widths("bold 10.5px", ["GPU:00"]);
  return nodes.map(({ name, literal }, index) => ({
    name,
    title: titles[index]!,
    subtitle: literal === null ? subtitles[index]! + device! : null,
  }));
}
