/** The page's HTML boxes and their words, as SVG rectangles and text. */
import { font, make, paint } from "./svg";

const STRIPE = /^(.*\)) ([\d.]+)px 0px 0px 0px inset/; // a shadow that draws a card's left edge
const SHARP_SHADOW = /(\w+\([^)]*\)) (\S+) (\S+) 0px (\S+px)(?=,|$)/g; // those of a pile of cards
const ASCENT = 0.8; // of a line's box, in the usual fonts

/** An element's shadows, background, left stripe, border and outline. */
export function boxMarks(element: HTMLElement, style: CSSStyleDeclaration, scale: number) {
  const { x, y, width, height } = element.getBoundingClientRect();
  const length = (text: string) => (parseFloat(text) || 0) * scale;
  const corner = style.borderTopLeftRadius;
  const rx = Math.min(corner.endsWith("%") ? Infinity : length(corner), width / 2, height / 2);
  const rect = (grown: number) => ({
    x: x - grown,
    y: y - grown,
    width: width + 2 * grown,
    height: height + 2 * grown,
    rx: rx > 0 ? rx + grown : undefined,
  });
  const line = (grown: number, thickness: number, colour: string, kind: string) =>
    make("rect", {
      ...rect(grown),
      fill: "none",
      ...paint("stroke", colour),
      "stroke-width": thickness,
      "stroke-dasharray": kind === "solid" ? undefined : 3 * scale,
    });

  const marks = [...style.boxShadow.matchAll(SHARP_SHADOW)]
    .reverse()
    .map(([, colour, right, down, spread]) => {
      const transform = `translate(${length(right!)} ${length(down!)})`;
      return make("rect", { ...rect(length(spread!)), transform, ...paint("fill", colour!) });
    });
  const fill = paint("fill", style.backgroundColor);
  if (fill.fill !== "none") marks.push(make("rect", { ...rect(0), ...fill }));
  const [border, left] = [length(style.borderTopWidth), length(style.borderLeftWidth)];
  const [, stripeColour = style.borderLeftColor, stripeWidth = ""] =
    style.boxShadow.match(STRIPE) ?? [];
  if (stripeWidth || left > border) {
    const stripe = { x, y, width: left + length(stripeWidth), height, rx: rx / 2 };
    marks.push(make("rect", { ...stripe, ...paint("fill", stripeColour) }));
  }
  if (border > 0) marks.push(line(-border / 2, border, style.borderTopColor, style.borderTopStyle));
  if (style.outlineStyle !== "none" && !element.matches(":focus")) {
    const thickness = length(style.outlineWidth);
    const grown = length(style.outlineOffset) + thickness / 2;
    marks.push(line(grown, thickness, style.outlineColor, style.outlineStyle));
  }
  return marks;
}

/** The words that are directly in an element, on one line, cut short where the page cuts them. */
export function textMark(element: HTMLElement, style: CSSStyleDeclaration, scale: number) {
  const texts = [...element.childNodes].filter((node) => node instanceof Text);
  const range = document.createRange();
  const right = element.getBoundingClientRect().right;
  const cut = style.overflowX !== "visible" && element.scrollWidth > element.clientWidth;
  const room = cut
    ? right - (parseFloat(style.paddingRight) + parseFloat(style.fontSize)) * scale
    : 0;
  return texts.flatMap((node) => {
    range.selectNodeContents(node);
    const [box] = range.getClientRects();
    if (!box || !node.data.trim()) return [];
    let end = node.length;
    while (cut && end > 0 && range.getBoundingClientRect().right > room) range.setEnd(node, --end);
    const words = end < node.length ? `${node.data.slice(0, end)}…` : node.data;
    const place = { x: box.x, y: box.y + ASCENT * box.height };
    return make("text", { ...place, ...font(style, scale), ...paint("fill", style.color) }, words);
  });
}
