/** The whole drawing in a corner, with the part in view marked. Pressing it goes there. */
import { type PointerEvent, useEffect, useRef } from "react";

import type { Device } from "../documents";
import type { Item } from "./folding";
import type { Box, Point } from "./geometry";
import type { Layout } from "./layout";

interface MinimapProps {
  items: Item[];
  devices: Device[];
  layout: Layout;
  selected: Set<string>;
  area: Box;
  onGo: (centre: Point) => void;
}

const [LONGEST, SHORTEST] = [128, 44];
const [GREY, SELECTED] = ["#8a8f98", "#e5383b"];

export function Minimap({ items, devices, layout, selected, area, onGo }: MinimapProps) {
  const canvas = useRef<HTMLCanvasElement>(null);
  // A long, thin drawing is stretched, or there would be nothing to aim at.
  const scale = LONGEST / Math.max(layout.width, layout.height);
  const width = Math.round(Math.max(layout.width * scale, SHORTEST));
  const height = Math.round(Math.max(layout.height * scale, SHORTEST));
  const [across, down] = [width / layout.width, height / layout.height];

  useEffect(() => {
    const context = canvas.current?.getContext("2d");
    if (!context) return;
    const colours = new Map(devices.map(({ name, colour }) => [name, colour]));
    const paint = (name: string, colour: string, alpha: number, least: number) => {
      const box = layout.boxes.get(name)!;
      [context.fillStyle, context.globalAlpha] = [colour, alpha];
      const [w, h] = [Math.max(box.width * across, least), Math.max(box.height * down, least)];
      context.fillRect((box.x - layout.x) * across, (box.y - layout.y) * down, w, h);
    };
    context.setTransform(2, 0, 0, 2, 0, 0);
    context.clearRect(0, 0, width, height);
    for (const { name, device, open } of items) {
      paint(name, colours.get(device ?? "") ?? GREY, open ? 0.14 : 0.6, 0.5);
    }
    for (const { name, open } of items)
      if (!open && selected.has(name)) paint(name, SELECTED, 1, 3);
  }, [items, devices, layout, selected, width, height, across, down]);

  function go(event: PointerEvent) {
    const { left, top } = canvas.current!.getBoundingClientRect();
    const within = (offset: number, most: number) => Math.min(Math.max(offset, 0), most);
    onGo({
      x: layout.x + within(event.clientX - left, width) / across,
      y: layout.y + within(event.clientY - top, height) / down,
    });
  }

  const [x, y] = [area.x - layout.x, area.y - layout.y];
  const [left, top] = [Math.max(x, 0) * across, Math.max(y, 0) * down];
  const right = Math.min(x + area.width, layout.width) * across;
  const bottom = Math.min(y + area.height, layout.height) * down;
  return (
    <div
      className="wb-minimap"
      role="img"
      aria-label="Minimap of the graph"
      onPointerDown={(event) => {
        event.currentTarget.setPointerCapture(event.pointerId);
        go(event);
      }}
      onPointerMove={(event) => event.currentTarget.hasPointerCapture(event.pointerId) && go(event)}
    >
      <canvas ref={canvas} width={2 * width} height={2 * height} style={{ width, height }} />
      <i
        style={{ left, top, width: Math.max(right - left, 5), height: Math.max(bottom - top, 5) }}
      />
    </div>
  );
}
