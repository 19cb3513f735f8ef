/** The table's columns, its order, its CSV, and the spans behind a row. */
import type { OpsRow, Path, TimelineDocument } from "../documents";
import { formatBytes, formatTime } from "../format";

export type Field = Exclude<keyof OpsRow, "names">;

export interface Column {
  field: Field;
  title: string;
  hint?: string;
  /** Its name in CSV, as in Python. */
  csv: string;
  /** Only numbers have one. */
  format?: (value: number, row: OpsRow) => string;
}

const time = (value: number) => formatTime(value);
const rate = (value: number) =>
  Number(value.toPrecision(3)).toLocaleString("en", { maximumSignificantDigits: 3 });

// prettier-ignore
export const COLUMNS: Column[] = [
  { field: "name", csv: "name", title: "Name" },
  { field: "kind", csv: "kind", title: "Kind" },
  { field: "device", csv: "device", title: "Device" },
  { field: "timing", csv: "timing", title: "Timing" },
  { field: "calls", csv: "calls", title: "Calls", format: (n) => n.toLocaleString("en") },
  { field: "total", csv: "total_ns", title: "Total", hint: "Of all calls, with the spans inside them", format: time },
  { field: "self", csv: "self_ns", title: "Self", hint: "Without the spans inside", format: time },
  { field: "median", csv: "median_ns", title: "Median", hint: "Of one call", format: time },
  { field: "spread", csv: "spread_ns", title: "Spread", hint: "The interquartile range of the calls", format: (n, row) => (row.calls > 1 ? time(n) : "") },
  { field: "share", csv: "share", title: "Share", hint: "Of all work. A wait or an annotation is no work", format: (n) => `${(100 * n).toFixed(1)}%` },
  { field: "nbytes", csv: "nbytes", title: "Bytes", hint: "Produced or copied, by all calls", format: (n) => (n ? formatBytes(n) : "") },
  { field: "gbPerS", csv: "gb_per_s", title: "GB/s", hint: "Bytes read and written, over the time", format: rate },
  { field: "gflopPerS", csv: "gflop_per_s", title: "GFLOP/s", hint: "A multiply-add counts as two", format: rate },
];

export interface Order {
  field: Field;
  descending: boolean;
}

/** Rows without a value go last, either way. */
export function sorted(rows: OpsRow[], { field, descending }: Order): OpsRow[] {
  return rows.toSorted(({ [field]: a }, { [field]: b }) => {
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    const rising =
      typeof a === "number"
        ? a - (b as number)
        : a.localeCompare(b as string, "en", { numeric: true });
    return descending ? -rising : rising;
  });
}

/** Text that a spreadsheet would take for a formula gets an apostrophe in front. */
export function csvOf(rows: OpsRow[]): string {
  const cell = (value: string | number | null) => {
    if (typeof value !== "string") return value ?? "";
    const text = /^\s*[=+\-@]/.test(value) ? `'${value}` : value;
    return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  const lines = rows.map((row) => COLUMNS.map(({ field }) => cell(row[field])));
  return [COLUMNS.map(({ csv }) => csv), ...lines]
    .map((cells) => `${cells.join(",")}\r\n`)
    .join("");
}

export interface Found {
  spans: number[];
  nodes: string[];
}

export function spansOfRow(
  timeline: TimelineDocument,
  names: string[],
  row: OpsRow,
  cold: boolean,
) {
  const own = row.names && new Set(row.names.map((index) => names[index]));
  return find(
    timeline,
    (name, kind, device, isCold) =>
      kind === row.kind && device === row.device && isCold === cold && (own?.has(name) ?? true),
  );
}

/** The path's work, in every step. */
export function spansOfPath(timeline: TimelineDocument, names: string[], path: Path): Found {
  const keys = new Set(
    path.spans.map(([name, kind, device]) => `${kind} ${device} ${names[name]}`),
  );
  return find(timeline, (name, kind, device) => keys.has(`${kind} ${device} ${name}`));
}

function find(
  { spans, activities, lanes, names }: TimelineDocument,
  wanted: (name: string, kind: string, device: string, cold: boolean) => boolean,
): Found {
  const [found, done] = [[] as number[], new Set<number>()];
  spans.activity.forEach((activity, span) => {
    const { kind, lane, cold } = activities[activity]!;
    if (!wanted(names[spans.name[span]!]!, kind, lanes[lane]!.device, cold)) return;
    found.push(span);
    done.add(activity);
  });
  return { spans: found, nodes: [...new Set([...done].flatMap((at) => activities[at]!.nodes))] };
}
