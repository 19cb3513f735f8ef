/** The drags that edit a graph: of cards, of a wire between ports, and of a box that selects. */
import { type HTMLAttributes, type PointerEvent as Press, useRef, useState } from "react";

import { type Item, pathOf } from "../graph/folding";
import { around, type Box, contains, grown, overlaps, type Point } from "../graph/geometry";
import { inletsOf, spread } from "../graph/ports";
import { nodeOf, type Selecting } from "../selection";
import { cardsOf, cornersOf, GRID, shifted } from "./positions";
import type { Editing } from "./useEditing";

/** What is drawn while a drag lasts. */
export type Sketch = { box: Box } | { wire: [from: Point, to: Point]; landed: boolean };

interface Drag {
  move: (to: Point) => void;
  drop: (at: Point) => void;
  /** The pointer was let go where it was pressed. Without this, that is an ordinary click. */
  click?: () => void;
}

interface Socket {
  target: string;
  port: number;
}

const SLACK = 4; // pixels that a click may wander
const REACH = 14; // around a card, within which a wire finds its ports

export function useGestures(editing: Editing, { selection, onSelect }: Selecting, boxing: boolean) {
  const { scene, edit, ask } = editing;
  const { drawing, layout, wired } = scene.shown;
  const [sketch, setSketch] = useState<Sketch | null>(null);
  const dragged = useRef(false);

  function pointOf({ clientX, clientY }: { clientX: number; clientY: number }): Point {
    const { left, top } = scene.frame.current!.getBoundingClientRect();
    const { x, y, zoom } = scene.view.viewport;
    return { x: (clientX - left - x) / zoom, y: (clientY - top - y) / zoom };
  }

  const along = ({ name }: Item, at: number, side: 0 | 1): Point => {
    const { x, y, width, height } = layout.boxes.get(name)!;
    return { x: x + at * width, y: y + side * height };
  };
  const outletsOf = (item: Item) =>
    item.outputs.map(({ tensor }, index, { length }) => ({
      tensor,
      point: along(item, spread(index, length), 1),
    }));
  const socketsOf = (item: Item) =>
    inletsOf(item, drawing.nodes).map(({ index, at, tensor }) => ({
      target: item.name,
      port: index,
      tensor,
      point: along(item, at, 0),
    }));
  const cardAt = (point: Point) =>
    drawing.nodes.findLast(
      ({ name, open, beside }) =>
        !open && !beside && contains(grown(layout.boxes.get(name)!, REACH), point),
    );
  const nearest = <End extends { point: Point }>(ends: End[], { x }: Point): End | undefined =>
    ends.sort((a, b) => Math.abs(a.point.x - x) - Math.abs(b.point.x - x))[0];

  /** On a card's top edge, the nearest port. On its face, a free one if it has any. */
  function socketAt(point: Point) {
    const item = cardAt(point);
    const sockets = item ? socketsOf(item) : [];
    const free = sockets.filter(({ tensor }) => tensor === null);
    const onFace = free.length > 0 && point.y > free[0]!.point.y + REACH;
    return nearest(onFace ? free : sockets, point);
  }

  /** A wire from `source`, which may have been pulled out of a port. */
  function wireFrom(source: string, start: Point, from?: Socket): Drag {
    return {
      move: (to) => {
        const socket = socketAt(to);
        setSketch({ wire: [start, socket?.point ?? to], landed: socket !== undefined });
      },
      drop: (at) => {
        const socket = socketAt(at);
        if (socket) {
          const { target, port } = socket;
          if (from?.target !== target || from.port !== port)
            edit({ kind: "connect", source, target, port, from });
        } else if (from) edit({ kind: "disconnect", ...from });
        else if (!cardAt(at) && contains(scene.view.area, at)) ask({ about: "op", at, source });
      },
    };
  }

  function wireInto(socket: Socket, end: Point): Drag {
    const outletAt = (point: Point) => {
      const item = cardAt(point);
      return item && item.name !== socket.target ? nearest(outletsOf(item), point) : undefined;
    };
    return {
      move: (to) => {
        const outlet = outletAt(to);
        setSketch({ wire: [outlet?.point ?? to, end], landed: outlet !== undefined });
      },
      drop: (at) => {
        const outlet = outletAt(at);
        if (outlet) edit({ kind: "connect", source: outlet.tensor, ...socket });
      },
    };
  }

  function fromInlet(item: Item, index: number): Drag {
    const { target, port, tensor, point } = socketsOf(item).find(({ port }) => port === index)!;
    const click = () => ask({ about: "input", target, ports: [port] });
    if (tensor === null) return { ...wireInto({ target, port }, point), click };
    const maker = drawing.nodes.find(({ name }) => name === drawing.cardOf.get(nodeOf(tensor)))!;
    const outlet = outletsOf(maker).find((other) => other.tensor === tensor);
    return { ...wireFrom(tensor, outlet?.point ?? along(maker, 0.5, 1), { target, port }), click };
  }

  /** Pressing a selected card takes the whole selection along. */
  function moving(item: Item, start: Point): Drag {
    const own = item.members?.map(({ name }) => name) ?? [item.name];
    const selected = own.every((name) => selection.includes(name));
    const cards = cardsOf(drawing, selected ? selection : own);
    const corners = cornersOf(drawing, layout);
    const snap = (length: number) => Math.round(length / GRID) * GRID;
    const at = ({ x, y }: Point) =>
      shifted(corners, cards, { x: snap(x - start.x), y: snap(y - start.y) });
    return {
      move: (to) => {
        scene.view.hold();
        editing.dragTo(at(to));
      },
      drop: (to) => editing.dropAt(at(to)),
    };
  }

  function selecting(start: Point, kept: string[]): Drag {
    const boxTo = (end: Point) =>
      around([start, end].map((at) => ({ ...at, width: 0, height: 0 })));
    return {
      move: (to) => setSketch({ box: boxTo(to) }),
      drop: (to) => {
        const box = boxTo(to);
        const caught = drawing.nodes
          .filter(({ name, open }) => !open && overlaps(layout.boxes.get(name)!, box))
          .flatMap(({ name, members }) => members?.map((member) => member.name) ?? name);
        onSelect([...new Set([...kept, ...caught])]);
      },
    };
  }

  function dragOf(event: Press<HTMLElement>): Drag | null {
    const pressed = event.target as HTMLElement;
    const { node, scope } = pressed.closest<HTMLElement>(".wb-card")?.dataset ?? {};
    const item = drawing.nodes.find(({ name, members }) =>
      members ? pathOf(name) === scope : name === node,
    );
    const start = pointOf(event);
    if (!item) {
      const kept = event.ctrlKey || event.metaKey ? selection : [];
      return boxing || event.shiftKey ? selecting(start, kept) : null;
    }
    if (!wired) return null;
    const { port, tensor } = pressed.dataset;
    if (port !== undefined) return fromInlet(item, Number(port));
    const outlet = outletsOf(item).find((other) => other.tensor === tensor);
    return outlet ? wireFrom(outlet.tensor, outlet.point) : moving(item, start);
  }

  function onPointerDownCapture(press: Press<HTMLElement>) {
    dragged.current = false;
    const drag = press.button === 0 ? dragOf(press) : null;
    if (!drag) return;
    // Otherwise the canvas would pan.
    press.preventDefault();
    press.stopPropagation();
    press.currentTarget.focus({ preventScroll: true });

    const listening = new AbortController();
    const options = { signal: listening.signal, capture: true };
    const end = () => {
      listening.abort();
      setSketch(null);
      editing.dragTo(null);
    };
    const onMove = (event: PointerEvent) => {
      const distance = Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY);
      dragged.current ||= distance > SLACK;
      if (dragged.current) drag.move(pointOf(event));
    };
    const onUp = (event: PointerEvent) => {
      end();
      if (dragged.current) drag.drop(pointOf(event));
      else drag.click?.();
    };
    window.addEventListener("pointermove", onMove, options);
    window.addEventListener("pointerup", onUp, options);
    window.addEventListener("pointercancel", end, options);
    window.addEventListener("keydown", ({ key }) => key === "Escape" && end(), options);
  }

  const handlers: HTMLAttributes<HTMLElement> = {
    onPointerDownCapture,
    onClickCapture: (event) => dragged.current && event.stopPropagation(),
    onDoubleClick: (event) => {
      if (!(event.target as Element).closest(".wb-card")) ask({ about: "op", at: pointOf(event) });
    },
  };
  return { sketch, handlers, pointOf };
}
