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

/** A computed colour as `fill` or `stroke`, in the only notation that every program reads. */
export function paint(property: "fill" | "stroke", colour: string): Attributes {
  const [red, green, blue, alpha] = channelsOf(colour);
  if (!alpha) return { [property]: "none" };
  const hex = [red!, green!, blue!].map((part) => part.toString(16).padStart(2, "0")).join("");
  return { [property]: `#${hex}`, [`${property}-opacity`]: alpha < 255 ? alpha / 255 : undefined };
}

let pixel: OffscreenCanvasRenderingContext2D | undefined;

/** Mixing gives `color()`, and a transition `oklab()`. Painting a pixel reads them all. */
function channelsOf(colour: string): Uint8ClampedArray {
  pixel ??= new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true })!;
  pixel.clearRect(0, 0, 1, 1);
  pixel.fillStyle = "transparent"; // it stays so for "none"
  pixel.fillStyle = colour;
  pixel.fillRect(0, 0, 1, 1);
  return pixel.getImageData(0, 0, 1, 1).data;
}

export function font(style: CSSStyleDeclaration, scale = 1): Attributes {
  return {
    "font-size": parseFloat(style.fontSize) * scale,
    "font-weight": Number(style.fontWeight) >= 600 ? "bold" : undefined,
  };
}
