/**
 * A part of the page, redrawn as plain SVG.
 *
 * The page has already laid everything out and worked out every colour, so this only reads boxes
 * and computed styles. A change to a view, or to the theme, then reaches its pictures by itself.
 */
import { boxMarks, textMark } from "./boxes";
import { isShape, patternMark, shapeMark } from "./shapes";
import { font, make, paint } from "./svg";

const LEFT_OUT = [
  "[data-no-picture], button, input, select, textarea, defs, pattern, title",
  ".react-flow__background, .react-flow__attribution, .react-flow__handle",
  ".wb-minimap, .wb-canvas-note, .wb-tooltip",
].join(",");
const MARGIN = 16;

/** Marks are placed in the window's coordinates, and the picture is cropped to them at the end. */
export function pictureOf(subject: HTMLElement): SVGSVGElement {
  const inked: DOMRect[] = [];
  const defs = make("defs", {}, ...[...subject.querySelectorAll("pattern")].map(patternMark));

  function marksOf(element: Element, outerScale: number, outerClip: DOMRect): Element[] {
    const style = getComputedStyle(element);
    const hidden = style.display === "none" || style.opacity === "0";
    if (hidden || style.visibility === "hidden" || element.matches(LEFT_OUT)) return [];
    const scale = outerScale * new DOMMatrix(style.transform).a;
    const box = element.getBoundingClientRect();
    const clips = element instanceof SVGSVGElement || element.scrollHeight > box.height / scale + 4;
    const clip = clips && style.overflowY !== "visible" ? overlap(box, outerClip) : outerClip;
    if (!clip) return [];

    const inside = [...element.children]
      .sort((a, b) => level(a) - level(b))
      .flatMap((child) => marksOf(child, scale, clip));
    const own = ownMarks(element, style, scale, box.width * box.height < area(clip));
    const seen = own.length > 0 && overlap(box, outerClip);
    if (seen) inked.push(seen);
    const marks = seen ? [...own, ...inside] : inside;
    if (marks.length === 0 || (clip === outerClip && style.opacity === "1")) return marks;
    const opacity = style.opacity === "1" ? undefined : style.opacity;
    const cut = clip === outerClip ? undefined : clipTo(clip);
    return [make("g", { opacity, "clip-path": cut }, ...marks)];
  }

  function clipTo({ x, y, width, height }: DOMRect): string {
    const id = `clip${defs.children.length}`;
    defs.append(make("clipPath", { id }, make("rect", { x, y, width, height })));
    return `url(#${id})`;
  }

  const whole = subject.getBoundingClientRect();
  const marks = marksOf(subject, 1, whole);
  const drawn = inked.length > 0 ? union(inked) : whole;
  const [x, y] = [Math.floor(drawn.x - MARGIN), Math.floor(drawn.y - MARGIN)];
  const [width, height] = [drawn.width, drawn.height].map((side) => Math.ceil(side + 2 * MARGIN));
  const root = getComputedStyle(subject.closest(".wb-root") ?? subject);
  return make(
    "svg",
    { width, height, viewBox: `${x} ${y} ${width} ${height}`, "font-family": root.fontFamily },
    defs,
    make("rect", { x, y, width, height, ...paint("fill", root.backgroundColor) }),
    make("g", { "clip-path": clipTo(whole), ...font(root) }, ...marks),
  ) as SVGSVGElement;
}

/** A box that fills the whole view is its backdrop, and would leave nothing to crop. */
function ownMarks(element: Element, style: CSSStyleDeclaration, scale: number, boxed: boolean) {
  if (isShape(element)) return shapeMark(element, style);
  if (!(element instanceof HTMLElement)) return [];
  return [...(boxed ? boxMarks(element, style, scale) : []), ...textMark(element, style, scale)];
}

function level(element: Element): number {
  return Number(getComputedStyle(element).zIndex) || 0;
}

function area({ width, height }: DOMRect): number {
  return width * height;
}

function overlap(a: DOMRect, b: DOMRect): DOMRect | null {
  const [x, y] = [Math.max(a.x, b.x), Math.max(a.y, b.y)];
  const [right, bottom] = [Math.min(a.right, b.right), Math.min(a.bottom, b.bottom)];
  return right < x || bottom < y ? null : new DOMRect(x, y, right - x, bottom - y);
}

function union(boxes: DOMRect[]): DOMRect {
  return boxes.reduce((a, b) => {
    const [x, y] = [Math.min(a.x, b.x), Math.min(a.y, b.y)];
    return new DOMRect(x, y, Math.max(a.right, b.right) - x, Math.max(a.bottom, b.bottom) - y);
  });
}
