/** SVG that any program can read: plain attributes, plain colours and legal characters. */

export type Attributes = Record<string, string | number | undefined>;

// eslint-disable-next-line no-control-regex
const NOT_XML = /[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]/gu;

export function make(tag: string, attributes: Attributes, ...children: (Node | string)[]) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined) continue;
    element.setAttribute(name, typeof value === "number" ? rounded(value) : value);
  }
  element.append(...children.map((child) => (typeof child === "string" ? legal(child) : child)));
  return element;
}

export function rounded(value: number): string {
  return String(Number(value.toFixed(3)));
}

export function legal(text: string): string {
  return text.replace(NOT_XML, "\ufffd");
}

/** A computed colour as `fill` or `stroke`. Few programs read the `color()` that mixing gives. */
export function paint(property: "fill" | "stroke", colour: string): Attributes {
  const [red, green, blue, alpha = 1] = colour.match(/-?[\d.]+(e-?\d+)?/g)?.map(Number) ?? [];
  if (blue === undefined || alpha === 0) return { [property]: "none" };
  const full = colour.startsWith("color(") ? 255 : 1;
  const hex = [red!, green!, blue].map((part) =>
    Math.round(Math.min(Math.max(part * full, 0), 255))
      .toString(16)
      .padStart(2, "0"),
  );
  return { [property]: `#${hex.join("")}`, [`${property}-opacity`]: alpha < 1 ? alpha : undefined };
}

export function font(style: CSSStyleDeclaration, scale = 1): Attributes {
  return {
    "font-size": parseFloat(style.fontSize) * scale,
    "font-weight": Number(style.fontWeight) >= 600 ? "bold" : undefined,
  };
}
