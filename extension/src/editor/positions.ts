/** From where cards are drawn to the positions that Python keeps for nodes. */
import type { Position } from "../documents";
import type { Drawing, Item } from "../graph/folding";
import { around, type Box, centreOf, type Point } from "../graph/geometry";
import type { Layout } from "../graph/layout";
import { type Positions, roomAt, ROW_GAP } from "../graph/placing";
import { cornerOf } from "../graph/ports";

export const NEW_CARD = { width: 160, height: 38 };
export const GRID = 6;

/** Frames and tucked constants have no place of their own: they follow cards. */
function isCard({ open, beside }: Item): boolean {
  return !open && beside === undefined;
}

export function cornersOf({ nodes }: Drawing, { boxes }: Layout): Positions {
  return new Map(nodes.filter(isCard).map(({ name }) => [name, boxes.get(name)!]));
}

/** The cards that move with these nodes: theirs, and their parts', such as a variable's "v/Assign". */
export function cardsOf({ nodes, cardOf }: Drawing, names: string[]): Set<string> {
  const goes = (node: string) => names.some((name) => `${node}/`.startsWith(`${name}/`));
  const cards = new Set([...cardOf].flatMap(([node, card]) => (goes(node) ? card : [])));
  return new Set(
    nodes.filter((item) => !item.open && cards.has(item.name)).map((it) => it.beside ?? it.name),
  );
}

export function shifted(corners: Positions, cards: Set<string>, by: Point): Positions {
  return new Map(
    [...corners].map(([name, { x, y }]) => [
      name,
      cards.has(name) ? { x: x + by.x, y: y + by.y } : { x, y },
    ]),
  );
}

/** The positions that change if cards go to `corners`. A folded scope takes its nodes along. */
export function changes({ nodes }: Drawing, corners: Positions): Record<string, Position> {
  const changed = nodes.flatMap((item) => {
    const to = corners.get(item.name);
    if (!to) return [];
    const from = cornerOf(item);
    const members = item.members?.filter(
      ({ position, literal }) => position ?? (!from && !literal),
    );
    return (members ?? [item]).flatMap(({ name, position }, row): [string, Position][] => {
      const [x, y] =
        position && from
          ? [position[0] - from.x, position[1] - from.y]
          : [0, row * (NEW_CARD.height + ROW_GAP)];
      const next: Position = [Math.round(to.x + x), Math.round(to.y + y)];
      return next[0] === position?.[0] && next[1] === position[1] ? [] : [[name, next]];
    });
  });
  return Object.fromEntries(changed);
}

/** How far copies of these nodes must go to their right to lie on nothing. */
export function offsetOfCopies(drawing: Drawing, { boxes }: Layout, names: string[]): Position {
  const cards = cardsOf(drawing, names);
  const parts = drawing.nodes.filter(({ name, beside }) => cards.has(beside ?? name));
  const originals = around(parts.map(({ name }) => boxes.get(name)!));
  return [Math.round(roomAt(originals, [...boxes.values()]).x - originals.x), 0];
}

/** For a node that was not dropped anywhere: a source goes in the top row, and others below. */
export function roomForNew(layout: Layout, area: Box, source: boolean, after?: Box): Position {
  const taken = [...layout.boxes.values()];
  const middle = centreOf(after ?? (taken.length > 0 ? layout : area)).x;
  const below = after ? after.y + after.height : layout.y + layout.height;
  const wish =
    taken.length === 0
      ? { x: Math.max(middle - NEW_CARD.width - GRID, area.x + 4 * GRID), y: area.y + 5 * GRID }
      : source
        ? around(taken)
        : { x: middle - NEW_CARD.width / 2, y: below + ROW_GAP };
  const { x, y } = roomAt({ ...wish, ...NEW_CARD }, taken);
  return [Math.round(x), Math.round(y)];
}
