/** Numbers against steps, drawn by plotly. The style sheet colours its axes to match the theme. */
import Plotly from "plotly.js-basic-dist-min";
import { useEffect } from "react";

import { useSize } from "../controls";
import type { Series } from "../documents";
import { levelRange } from "./axis";

interface LinePlotProps {
  label: string;
  steps: number[];
  series: Series[];
  logarithmic?: boolean;
  /** A step at which to draw a line. */
  marked?: number | null;
  /** Called with the step that is clicked. */
  onPick?: (step: number) => void;
}

// Apart from the devices' colours, which mean a device wherever they appear.
const COLOURS = ["#8a6fdf", "#1fa89a", "#d9667f", "#8a8f98", "#a3a320", "#b07a55"];

const MARK = { type: "line", yref: "paper", y0: 0, y1: 1, line: { width: 1.5 } } as const;

/** Plotly reads a subset of HTML in names. */
function asPlotText(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

export function LinePlot(props: LinePlotProps) {
  const { label, steps, series, logarithmic = false, marked = null, onPick } = props;
  const [frame, { width, height }] = useSize<HTMLDivElement>();

  useEffect(() => {
    const element = frame.current?.firstElementChild as HTMLElement | null;
    if (!element || !width) return;
    const lines = series.map(({ name, points }, index) => ({
      type: "scatter" as const,
      mode: steps.length > 40 ? ("lines" as const) : ("lines+markers" as const),
      name: asPlotText(name),
      x: steps,
      y: points,
      line: { width: 2, color: COLOURS[index % COLOURS.length] },
      marker: { size: 5 },
      hovertemplate: "step %{x}: %{y:.7~g}<extra></extra>",
    }));
    const isShown = marked !== null && marked >= steps[0]! && marked <= steps.at(-1)!;
    void Plotly.react(
      element,
      lines,
      {
        width,
        height,
        margin: { l: 46, r: 10, t: 8, b: 34 },
        paper_bgcolor: "transparent",
        plot_bgcolor: "transparent",
        font: { size: 11, family: getComputedStyle(element).fontFamily },
        hovermode: "x",
        uirevision: steps.at(-1), // a zoom outlasts a move of the mark, but not a new step
        shapes: isShown ? [{ ...MARK, x0: marked, x1: marked }] : [],
        showlegend: series.length > 1,
        legend: { itemwidth: 30, y: 0.5 },
        xaxis: {
          title: { text: "step", standoff: 4 },
          showgrid: false,
          zeroline: false,
          dtick: steps.length < 8 ? 1 : undefined,
        },
        yaxis: {
          type: logarithmic ? "log" : "linear",
          range: levelRange(series, logarithmic),
          tickformat: logarithmic ? ".2~e" : undefined,
          ticksuffix: " ",
          exponentformat: "e",
          zeroline: false,
          automargin: true,
          nticks: 6,
        },
      },
      { displayModeBar: false, showTips: false },
    ).then((plot) => {
      plot.removeAllListeners("plotly_click");
      plot.on("plotly_click", ({ points }) => onPick?.(Number(points[0]?.x)));
    });
  }, [frame, width, height, steps, series, logarithmic, marked, onPick]);

  useEffect(() => {
    const element = frame.current?.firstElementChild as HTMLElement | null;
    return () => void (element && Plotly.purge(element));
  }, [frame]);

  return (
    <div className="wb-plot" ref={frame} role="img" aria-label={label}>
      <div />
    </div>
  );
}
