/** What a card says, and how wide that is in the page's font. The sizes match styles/canvas.css. */
import { count } from "../format";
import type { Item } from "./folding";
import type { Part } from "./layout";
import { roomForPorts } from "./ports";

const LONGEST_NAME = 24;
const LONGEST_PILL = 14;
const LONGEST_DEVICE = 18;
const CHEVRON = 16;
const NO_DEVICE = 10; // the gap before a device's name is there even without one

export function isPill({ literal, beside }: Item): boolean {
  return literal !== null || beside !== undefined;
}

/** A long name keeps its end, which is what tells it from the others in its scope. */
export function titleOf({ label, literal, beside }: Item): string {
  const longest = beside === undefined ? LONGEST_NAME : LONGEST_PILL;
  return literal ?? endOf(label, longest);
}

export function deviceOf({ device, mixed }: Item): string {
  return mixed ? "mixed" : endOf(device ?? "", LONGEST_DEVICE);
}

function endOf(text: string, letters: number): string {
  return text.length > letters ? `…${text.slice(1 - letters)}` : text;
}

/** A node that is named after its op, such as "Sum_1", need not say it twice. */
export function subtitleOf({ label, op, members }: Item): string {
  if (members) return count(members.length, "node");
  return label.replace(/_\d+$/, "") === op ? "" : op;
}

/** With `wired`, the cards have ports. */
export function measure(items: Item[], wired = false): Part[] {
  const context = document.createElement("canvas").getContext("2d")!;
  const themed = getComputedStyle(document.body).getPropertyValue("--jp-ui-font-family");
  const widths = (font: string, texts: string[]) => {
    context.font = `${font} ${themed || "system-ui, sans-serif"}`;
    // Digits are of one width on a card, so most names in a large graph need no measuring.
    const known = new Map<string, number>();
    return texts.map((text) => {
      const pattern = text.replace(/\d/g, "0");
      if (!known.has(pattern)) known.set(pattern, Math.ceil(context.measureText(pattern).width));
      return known.get(pattern)!;
    });
  };
  const titles = widths("600 14px", items.map(titleOf));
  const small = widths(
    "12px",
    items.map((item) => (isPill(item) ? titleOf(item) : subtitleOf(item))),
  );
  // Every card has room for any of the devices, so that moving a node changes no layout.
  const devices = [...new Set(items.map(deviceOf))].filter(Boolean);
  const usual = devices.some((name) => name.startsWith("task:")) ? "task:0/GPU:00" : "GPU:00";
  const placed =
    devices.length > 0 ? Math.max(...widths("bold 10.5px", [usual, ...devices])) : NO_DEVICE;
  return items.map((item, index) => {
    const { name, parent, open, beside, members } = item;
    const texts = isPill(item)
      ? { title: small[index]! + 6, subtitle: null }
      : { title: titles[index]! + (members ? CHEVRON : 0), subtitle: small[index]! + placed };
    const portsWidth = wired && !isPill(item) ? roomForPorts(item, items) : undefined;
    return { name, parent, open, beside, portsWidth, ...texts };
  });
}
