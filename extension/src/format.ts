/** Quantities as people read them: three significant digits and a unit. */

function scaled(value: number, units: string[], digits: number): string {
  let index = 0;
  const rounded = () => Number((value / 1000 ** index).toPrecision(digits));
  while (Math.abs(rounded()) >= 1000 && index < units.length - 1) index++;
  return `${rounded()} ${units[index]}`;
}

export function formatTime(nanoseconds: number, digits = 3): string {
  return scaled(nanoseconds, ["ns", "µs", "ms", "s"], digits);
}

export function formatBytes(bytes: number): string {
  return scaled(bytes, ["B", "kB", "MB", "GB", "TB"], 3);
}

export function formatShare(share: number): string {
  return share < 0.01 ? "under 1%" : `${Math.round(100 * share)}%`;
}

export function count(n: number, noun: string): string {
  return `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
}
