/** One tensor: its numbers if they are few, or else a heat map, a histogram and statistics. */
import { Fragment, useMemo } from "react";

import { classes } from "../controls";
import {
  type Grid,
  type HeatMap,
  INFINITE,
  LEVELS,
  NAN,
  PALEST,
  type TensorSummary,
} from "../documents";
import { count } from "../format";

interface TensorProps {
  tensor: TensorSummary;
  /** The position of an element to point out. */
  mark?: number;
  /** Goes to the node that made it. */
  onFollow?: () => void;
}

export function Tensor({ tensor, mark, onFollow }: TensorProps) {
  const { name, type, nan, infinite, grid, heat, histogram = [], statistics = [] } = tensor;
  return (
    <figure className="wb-tensor" aria-label={`Tensor ${name}`}>
      <figcaption>
        {onFollow ? (
          <button type="button" className="wb-link" title="Go to its node" onClick={onFollow}>
            {name}
          </button>
        ) : (
          <b>{name}</b>
        )}
        <span className="wb-code wb-muted">{type}</span>
        {nan > 0 && <span className="wb-nan">{nan.toLocaleString("en")} NaN</span>}
        {infinite > 0 && <span className="wb-inf">{infinite.toLocaleString("en")} infinite</span>}
      </figcaption>
      {grid && <Numbers grid={grid} mark={mark} />}
      {heat && (
        <div className="wb-tensor-summary">
          <Heat heat={heat} />
          <div>
            <Histogram counts={histogram} />
            <dl>
              {statistics.map(([label, number]) => (
                <Fragment key={label}>
                  <dt>{label}</dt>
                  <dd>{number}</dd>
                </Fragment>
              ))}
            </dl>
          </div>
        </div>
      )}
      {heat?.note && <p className="wb-muted wb-tensor-note">{heat.note}</p>}
    </figure>
  );
}

function Numbers({ grid: { cells, rows }, mark }: { grid: Grid; mark?: number }) {
  const columns = cells[0]?.length;
  if (!columns) return <p className="wb-muted">It has no elements.</p>;
  return (
    <table className="wb-tensor-grid">
      <tbody>
        {cells.map((row, y) => (
          <tr key={y}>
            {rows.length > 0 && <th scope="row">{rows[y]}</th>}
            {row.map((cell, x) => (
              <td
                key={x}
                className={classes(
                  cell.includes("NaN") ? "wb-nan" : cell.includes("inf") && "wb-inf",
                  y * columns + x === mark && "wb-culprit",
                )}
              >
                {cell}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function colourOf(level: number): string {
  const share = 5 + (95 * Math.abs(level)) / LEVELS;
  return `color-mix(in srgb, var(${level < 0 ? "--negative" : "--positive"}) ${share}%, var(--paper))`;
}

/** One path for each letter, since there are far fewer letters than cells. */
function pathsOf(rows: string[]): Map<string, string> {
  const paths = new Map<string, string>();
  rows.forEach((row, y) =>
    [...row].forEach((letter, x) =>
      paths.set(letter, `${paths.get(letter) ?? ""}M${x} ${y}h1v1h-1z`),
    ),
  );
  return paths;
}

function Heat({ heat: { rows, scale, levels } }: { heat: HeatMap }) {
  const paths = useMemo(() => pathsOf(rows), [rows]);
  const ramp = [levels[0], ...(levels[0] && levels[1] ? [0] : []), levels[1]].map(colourOf);
  return (
    <div className="wb-heat">
      <svg
        role="img"
        aria-label={`Heat map, from ${scale[0]} to ${scale[1]}`}
        viewBox={`0 0 ${rows[0]!.length} ${rows.length}`}
        preserveAspectRatio="none"
        height={Math.min(120, Math.max(36, 16 * rows.length))}
      >
        {[...paths].map(
          ([letter, d]) =>
            /[a-z]/.test(letter) && (
              <path
                key={letter}
                d={d}
                style={{ fill: colourOf(letter.charCodeAt(0) - PALEST.charCodeAt(0)) }}
              />
            ),
        )}
        <path className="wb-inf" d={paths.get(INFINITE)} />
        <path className="wb-nan" d={paths.get(NAN)} />
      </svg>
      {[...paths.keys()].some((letter) => /[a-z]/.test(letter)) && (
        <div className="wb-heat-scale">
          {scale[0]}
          <i style={{ background: `linear-gradient(to right, ${ramp.join(", ")})` }} />
          {scale[1]}
        </div>
      )}
    </div>
  );
}

function Histogram({ counts }: { counts: number[] }) {
  if (counts.length === 0) return <p className="wb-muted">No element is finite.</p>;
  const most = Math.max(...counts);
  return (
    <div className="wb-histogram" role="img" aria-label="Histogram, from min to max">
      {counts.map((n, bin) => (
        <i
          key={bin}
          title={count(n, "element")}
          style={{ height: n && `max(2px, ${(100 * n) / most}%)` }}
        />
      ))}
    </div>
  );
}
