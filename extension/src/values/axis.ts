import type { Series } from "../documents";

/**
 * A range for the y axis if the lines are level but for rounding, which an automatic range would
 * magnify into a zigzag. As plotly wants it, a logarithmic range is in powers of ten.
 */
export function levelRange(series: Series[], logarithmic: boolean): [number, number] | undefined {
  const numbers = series.flatMap(({ points }) => points.filter((point) => point !== null));
  const [low, high] = [Math.min(...numbers), Math.max(...numbers)];
  if (numbers.length === 0 || high === 0 || high - low > 1e-6 * Math.abs(high)) return undefined;
  if (logarithmic) return [Math.log10(high) - 3, Math.log10(high) + 1];
  return [high - Math.abs(high) / 2, high + Math.abs(high) / 2];
}
