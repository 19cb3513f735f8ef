/** The roofline's drawing. Both axes are logarithmic, so a bandwidth is a straight slope. */
import { useId } from "react";

import { ARROWS, classes, painted, useSize } from "../controls";
import type { OpPoint, RooflineDocument, Roofs } from "../documents";
import { afterClick, type Selecting } from "../selection";
import { type Dot, type Line, labelSetback } from "./labels";

const [LEFT, TOP, HEIGHT, BOTTOM] = [62, 8, 230, 38];
const [OVER, UNDER] = [-10, 10]; // from a roof to the middle of its label

const rounded = (value: number) => value.toLocaleString("en", { maximumSignificantDigits: 3 });

export const formatRate = (flops: number) => `${rounded(flops / 1e9)} GFLOP/s`;

/** From the power of ten below the values to that above, as 0 to 1, with a tick at each. */
export function logScale(values: number[]) {
  const low = Math.floor(Math.log10(Math.min(...values) / 1.3));
  const high = Math.ceil(Math.log10(Math.max(...values) * 1.5));
  const ticks = Array.from({ length: high - low + 1 }, (_, index) => 10 ** (low + index));
  return { ticks, at: (value: number) => (Math.log10(value) - low) / (high - low) };
}

interface PlotProps extends Selecting {
  devices: NonNullable<RooflineDocument["devices"]>;
  points: OpPoint[];
  current: OpPoint;
  onPoint: (point: OpPoint | undefined) => void;
}

export function RooflinePlot(props: PlotProps) {
  const { devices, points, current, onPoint, selection, onSelect } = props;
  const [frame, size] = useSize<HTMLDivElement>();
  const clip = useId();
  const width = Math.max(size.width - LEFT - 20, 1);
  // A CPU's devices and its emulated GPUs share their roofs, which are drawn once.
  const distinct = new Map(devices.map(({ roofs }) => [JSON.stringify(roofs), roofs]));
  const roofs = [...distinct.values()].filter((each) => each !== null);
  const dtypes = [...new Set(points.map(({ dtype }) => dtype))];
  const tops = roofs.flatMap((each) => dtypes.map((dtype) => ({ ...each, dtype })));
  const height = ({ flops, dtype }: Roofs & { dtype: string }) => flops[dtype]!;
  const across = logScale([
    ...points.map(({ intensity }) => intensity),
    ...tops.flatMap((top) => [0.1, 3].map((by) => (by * height(top)) / top.bandwidth)),
  ]);
  const up = logScale([...points.map(({ rate }) => rate), ...tops.map(height)]);
  const x = (intensity: number) => across.at(intensity) * width;
  const y = (rate: number) => (1 - up.at(rate)) * HEIGHT;
  const least = across.ticks[0]!;

  const dots = points.map(({ intensity, rate, time }) => ({
    x: x(intensity),
    y: y(rate),
    radius: Math.max(10 * Math.sqrt(time / points[0]!.time), 3),
  }));

  /** The slope of a bandwidth, from where it enters the plot up to the roof `flops`. */
  function slope(bandwidth: number, flops: number, words: string, below: number) {
    const from = Math.max(least, up.ticks[0]! / bandwidth);
    const start = { x: x(from), y: y(from * bandwidth) };
    const end = { x: x(flops / bandwidth), y: y(flops) };
    const text = `${words} ${rounded(bandwidth / 1e9)} GB/s`;
    return <Roof {...{ text, start, end, below, dots }} least={40} />;
  }

  return (
    <div
      ref={frame}
      role="application"
      aria-label="Roofline. The arrows go through the ops, from the slowest."
      tabIndex={0}
      data-lm-suppress-shortcuts
      onKeyDown={(event) => {
        const next = points[points.indexOf(current) + (ARROWS[event.key] ?? NaN)];
        if (!next) return;
        event.preventDefault();
        onPoint(next);
        onSelect(next.nodes);
      }}
    >
      <svg width="100%" height={TOP + HEIGHT + BOTTOM} aria-hidden>
        <g transform={`translate(${LEFT} ${TOP})`}>
          {across.ticks.map((tick) => (
            <g key={tick} className="wb-tick" transform={`translate(${x(tick)})`}>
              <line y2={HEIGHT + 4} />
              <text y={HEIGHT + 16}>{rounded(tick)}</text>
            </g>
          ))}
          {up.ticks.map((tick) => (
            <g key={tick} className="wb-memory-level" transform={`translate(0 ${y(tick)})`}>
              <line x2={width} />
              <text x={-6} y={4}>
                {rounded(tick / 1e9)}
              </text>
            </g>
          ))}
          <g className="wb-tick">
            <text x={width / 2} y={HEIGHT + 33}>
              operations per byte
            </text>
            <text transform={`translate(${10 - LEFT} ${HEIGHT / 2}) rotate(-90)`}>GFLOP/s</text>
          </g>
          <clipPath id={clip}>
            <rect width={width} height={HEIGHT} />
          </clipPath>
          <g className="wb-roofs" clipPath={`url(#${clip})`}>
            {roofs.map(({ flops, bandwidth, core_bandwidth: core }, index) => {
              const highest = Math.max(...dtypes.map((dtype) => flops[dtype]!));
              return (
                <g key={index}>
                  {slope(bandwidth, highest, "memory", OVER)}
                  {core < bandwidth / 1.2 && (
                    <g className="wb-lesser-roof">{slope(core, highest, "one core", UNDER)}</g>
                  )}
                </g>
              );
            })}
            {tops.map((top, index) => (
              <Roof
                key={index}
                text={`${top.dtype} ${formatRate(height(top))}`}
                start={{ x: x(height(top) / top.bandwidth), y: y(height(top)) }}
                end={{ x: width, y: y(height(top)) }}
                below={top.dtype === "float64" && dtypes.length > 1 ? UNDER : OVER}
                least={4}
                dots={dots}
              />
            ))}
          </g>
          {points.map((point, index) => (
            <circle
              key={index}
              className={classes(
                "wb-roofline-op",
                (point === current || point.nodes.some((node) => selection.includes(node))) &&
                  "wb-selected",
              )}
              style={painted(devices.find(({ name }) => name === point.device))}
              data-name={point.name}
              cx={dots[index]!.x}
              cy={dots[index]!.y}
              r={dots[index]!.radius}
              onPointerEnter={() => onPoint(point)}
              onPointerLeave={() => onPoint(undefined)}
              onClick={(event) => onSelect(afterClick(selection, point.nodes, event))}
            />
          ))}
        </g>
      </svg>
    </div>
  );
}

function Roof({ text, dots, ...line }: Line & { text: string; dots: Dot[] }) {
  const { start, end, below } = line;
  const angle = (Math.atan2(end.y - start.y, end.x - start.x) * 180) / Math.PI;
  return (
    <>
      <line x1={start.x} y1={start.y} x2={end.x} y2={end.y} />
      <text
        transform={`translate(${end.x} ${end.y}) rotate(${angle})`}
        x={-labelSetback(text, line, dots)}
        y={below + 4}
      >
        {text}
      </text>
    </>
  );
}
