/** The rows. A column that would say nothing is left out. */
import { type CSSProperties, type MouseEvent, useMemo } from "react";

import { Button, classes, DeviceChip } from "../controls";
import type { OpsRow, TimelineDocument } from "../documents";
import { type Column, COLUMNS, type Order } from "./rows";

interface OpsTableProps {
  heading: string;
  rows: OpsRow[];
  names: string[];
  timeline: TimelineDocument;
  selection: string[];
  order: Order;
  onOrder: (order: Order) => void;
  onPick: (row: OpsRow, event: MouseEvent) => void;
  onShow: (row: OpsRow) => void;
}

export function OpsTable(props: OpsTableProps) {
  const { heading, rows, names, timeline, selection, order, onOrder, onPick, onShow } = props;
  const columns = COLUMNS.filter((column) => isTelling(column, rows));
  const nested = columns.some(({ field }) => field === "self");
  const sortedBy = order.field === "self" && !nested ? "total" : order.field;
  const selected = useMemo(() => selectedWork(timeline, selection), [timeline, selection]);
  const isSelected = (row: OpsRow) =>
    row.names?.every((name) => selected.has(`${row.kind} ${row.device} ${names[name]}`));

  function cell({ field, format }: Column, row: OpsRow) {
    const value = row[field];
    if (field === "name") {
      return (
        <button type="button" className="wb-link" title={row.name}>
          {row.name}
        </button>
      );
    }
    const device = field === "device" && timeline.devices.find(({ name }) => name === value);
    if (device) return <DeviceChip device={device} />;
    return typeof value === "number" ? format!(value, row) : value;
  }

  return (
    <div className="wb-table-frame">
      <table className="wb-table" aria-label={`Time by ${heading.toLowerCase()}`}>
        <thead>
          <tr>
            {columns.map(({ field, title, hint, format }) => {
              const descending = field === sortedBy ? !order.descending : !!format;
              const sort = order.descending ? "descending" : "ascending";
              return (
                <th
                  key={field}
                  className={classes(format && "wb-number")}
                  aria-sort={field === sortedBy ? sort : undefined}
                >
                  <button type="button" title={hint} onClick={() => onOrder({ field, descending })}>
                    {field === "name" ? heading : title}
                  </button>
                </th>
              );
            })}
            <th aria-label="Show in the timeline" />
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={index} data-selected={isSelected(row)} onClick={(event) => onPick(row, event)}>
              {columns.map((column) => (
                <td
                  key={column.field}
                  className={classes(column.format && "wb-number")}
                  data-field={column.field}
                  style={
                    column.field === "share" ? ({ "--share": row.share } as CSSProperties) : {}
                  }
                >
                  {cell(column, row)}
                </td>
              ))}
              <td data-field="show" onClick={(event) => event.stopPropagation()}>
                <Button
                  compact
                  icon="fit"
                  label={`Show ${row.name} in the timeline`}
                  onClick={() => onShow(row)}
                />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** A device's chip says when it is emulated. */
function isTelling({ field }: Column, rows: OpsRow[]): boolean {
  if (field === "self") return rows.some(({ total, self }) => total - self > total / 100);
  if (field === "timing") return rows.some(({ timing }) => timing === "predicted");
  if (field === "spread") return rows.some(({ calls }) => calls > 1);
  return rows.some((row) => row[field]);
}

/** The work that is all for selected nodes, as "kind device name". */
function selectedWork({ spans, activities, lanes, names }: TimelineDocument, selection: string[]) {
  const chosen = new Set(selection);
  const whole = activities.map(
    ({ nodes }) => nodes.length > 0 && nodes.every((n) => chosen.has(n)),
  );
  const keys = new Set<string>();
  spans.activity.forEach((activity, span) => {
    const { kind, lane } = activities[activity]!;
    if (whole[activity]) keys.add(`${kind} ${lanes[lane]!.device} ${names[spans.name[span]!]}`);
  });
  return keys;
}
