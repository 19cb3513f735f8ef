/** The page's own SVG shapes, copied with the styles that the style sheets gave them. */
import { type Attributes, font, make, paint, rounded } from "./svg";

const GEOMETRY = "x y width height rx d points x1 y1 x2 y2 cx cy r".split(" ");
const TILING = ["width", "height", "patternUnits", "patternTransform"];

export function isShape(element: Element): element is SVGGraphicsElement {
  return element instanceof SVGGeometryElement || element instanceof SVGTextElement;
}

export function shapeMark(shape: SVGGraphicsElement, style: CSSStyleDeclaration): Element[] {
  const { a, b, c, d, e, f } = shape.getScreenCTM()!;
  const transform = `matrix(${[a, b, c, d, e, f].map(rounded).join(" ")})`;
  const looks = looksOf(shape, style);
  if (looks.fill === "none" && looks.stroke === undefined) return [];
  if (!(shape instanceof SVGTextElement)) return [make(shape.localName, { ...looks, transform })];
  if (!shape.textContent) return [];
  // Many programs ignore `dominant-baseline`.
  const dy = style.dominantBaseline === "auto" ? undefined : 0.35 * parseFloat(style.fontSize);
  const lettering = { ...font(style), "text-anchor": style.textAnchor, dy };
  return [make("text", { ...looks, ...lettering, transform }, shape.textContent)];
}

export function patternMark(pattern: SVGPatternElement): Element {
  const tiles = [...pattern.children].map((tile) =>
    make(tile.localName, looksOf(tile, getComputedStyle(tile))),
  );
  return make("pattern", { id: plainId(pattern.id), ...copied(pattern, TILING) }, ...tiles);
}

function looksOf(shape: Element, style: CSSStyleDeclaration): Attributes {
  const colour = (value: string) => (value === "currentcolor" ? style.color : value);
  const pattern = style.fill.match(/^url\(.*#([^"]*)/)?.[1];
  const fill = pattern ? { fill: `url(#${plainId(pattern)})` } : paint("fill", colour(style.fill));
  const stroke = paint("stroke", colour(style.stroke));
  if (stroke.stroke === "none") return { ...copied(shape, GEOMETRY), ...fill };
  const unless = (usual: string, value: string) => (value === usual ? undefined : value);
  return {
    ...copied(shape, GEOMETRY),
    ...fill,
    "stroke-opacity": unless("1", style.strokeOpacity),
    ...stroke,
    "stroke-width": parseFloat(style.strokeWidth),
    "stroke-dasharray": unless("none", style.strokeDasharray.replaceAll("px", "")),
    "stroke-linecap": unless("butt", style.strokeLinecap),
    "stroke-linejoin": unless("miter", style.strokeLinejoin),
  };
}

function copied(element: Element, names: string[]): Attributes {
  return Object.fromEntries(names.map((name) => [name, element.getAttribute(name) ?? undefined]));
}

function plainId(id: string): string {
  return `pattern${id.replace(/\W/g, "")}`;
}
