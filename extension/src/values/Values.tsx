/** Each fetched tensor: its latest value, and how it changed from step to step. */
import { useContext, useState } from "react";

import { Empty } from "../controls";
import type { Value, ValuesDocument } from "../documents";
import { HostContext } from "../host";
import { useLinks } from "../linked";
import { afterClick, type Selecting } from "../selection";
import { cellsAt, firstGap } from "./frames";
import { LinePlot } from "./LinePlot";

export function Values({ values, selection, onSelect }: Selecting & ValuesDocument) {
  const [logarithmic, setLogarithmic] = useState<Record<string, boolean>>({});
  const links = useLinks();
  if (values.length === 0) {
    return <Empty>Press Step or Run to see the values of the fetched tensors.</Empty>;
  }
  const plotted = values.filter(({ steps }) => steps.length > 0);
  return (
    <div className="wb-values">
      {plotted.map((value) => (
        <section key={value.tensor} className="wb-value" data-tensor={value.tensor}>
          <header>
            <button
              type="button"
              className="wb-link"
              aria-pressed={selection.includes(value.node)}
              onClick={(event) => onSelect(afterClick(selection, [value.node], event))}
            >
              {value.tensor}
            </button>
            <span className="wb-muted">{value.type}</span>
            <Grid value={value} />
            <Gap value={value} />
            {spansDecades(value) && (
              <label className="wb-muted">
                <input
                  type="checkbox"
                  checked={logarithmic[value.tensor] === true}
                  onChange={({ target }) =>
                    setLogarithmic({ ...logarithmic, [value.tensor]: target.checked })
                  }
                />
                log scale
              </label>
            )}
          </header>
          {value.series.some(({ points }) => points.some((point) => point !== null)) && (
            <LinePlot
              label={`${value.tensor} by step`}
              steps={value.steps}
              series={value.series}
              marked={links?.picked}
              onPick={links?.pickStep}
              logarithmic={logarithmic[value.tensor] === true && spansDecades(value)}
            />
          )}
        </section>
      ))}
      {values.length > plotted.length && (
        <Empty>
          Select a node to see any of the other {values.length - plotted.length} values.
        </Empty>
      )}
    </div>
  );
}

function Gap({ value }: { value: Value }) {
  const { live } = useContext(HostContext);
  const step = firstGap(value);
  if (step === undefined) return null;
  return (
    <span className="wb-gap" role="note">
      NaN or infinity, first seen in step {step}.{live && " The bug button finds its cause."}
    </span>
  );
}

/** Whether a logarithmic axis can show it, and would show more, as for a falling loss. */
function spansDecades({ series }: Value): boolean {
  const numbers = series.flatMap(({ points }) => points.filter((point) => point !== null));
  const least = Math.min(...numbers);
  return least > 0 && Math.max(...numbers) > 10 * least;
}

/** A value at the step on the slider. */
export function Grid({ value }: { value: Value }) {
  const links = useLinks();
  const step = links?.picked === links?.steps.at(-1) ? null : (links?.picked ?? null);
  const cells = cellsAt(value, step);
  return (
    <>
      <Cells cells={cells ?? value.cells} clipped={value.clipped} />
      {step !== null && (
        <span className="wb-muted">
          {cells ? `at step ${step}` : `latest; step ${step} is not kept`}
        </span>
      )}
    </>
  );
}

function Cells({ cells, clipped }: Pick<Value, "cells" | "clipped">) {
  if (cells.length === 1 && cells[0]?.length === 1 && !clipped) {
    return <output className="wb-scalar">{cells[0][0]}</output>;
  }
  return (
    <table className="wb-grid">
      {clipped && <caption>first elements only</caption>}
      <tbody>
        {cells.map((row, i) => (
          <tr key={i}>
            {row.map((cell, j) => (
              <td key={j}>{cell}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
