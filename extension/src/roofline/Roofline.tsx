/** Each op's speed against its operations per byte, under the roofs that the machine sets. */
import { useEffect, useState } from "react";

import { DeviceChip, Empty } from "../controls";
import type { OpPoint, ProgressDocument, RooflineDocument } from "../documents";
import { count, formatShare, formatTime } from "../format";
import type { Selecting } from "../selection";
import type { Send } from "../workbench/commands";
import { formatRate, RooflinePlot } from "./RooflinePlot";

const ADVICE = {
  arithmetic: "is limited by arithmetic, so only fewer operations or a faster device will help",
  memory: "is limited by memory, so fusing it with its neighbours or a narrower dtype will help",
  overhead: "is too small to be limited by anything but the cost of calling it",
  neither:
    "is far below both limits, as when an operation such as tanh takes many instructions, or memory is new or scattered",
};

interface RooflineProps extends Selecting {
  roofline: RooflineDocument;
  progress?: ProgressDocument;
  send: Send;
}

/** It is folded at first, and a Workbench makes it only when it is opened. */
export function Roofline(props: RooflineProps) {
  const [open, setOpen] = useState(false);
  return (
    <details className="wb-roofline" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>Roofline: how near each op comes to the machine's limits</summary>
      {open && <Opened {...props} />}
    </details>
  );
}

function Opened({ roofline, progress, send, selection, onSelect }: RooflineProps) {
  const { run, running } = progress ?? {};
  const [pointed, setPointed] = useState<OpPoint>();
  useEffect(() => {
    if (run && !running && run !== roofline.run) send({ type: "roofline" });
  }, [run, running, roofline.run, send]);
  const { refusal, note, total = 0, devices = [], points } = roofline;
  if (running) return <Empty>The roofline is drawn when the run ends.</Empty>;
  if (run && run !== roofline.run) return <Empty>Measuring…</Empty>;
  if (!points) return <Empty>{refusal ?? "Press Step or Run first."}</Empty>;
  const point =
    points.find((each) => each === pointed) ??
    points.find(({ nodes }) => nodes.some((node) => selection.includes(node))) ??
    points[0];
  if (!point) return <Empty>No op of this run does arithmetic on known shapes.</Empty>;
  return (
    <div className="wb-panel">
      <p className="wb-headline" role="status">
        {point.name} takes {formatTime(point.time)} ({point.timing}
        {point.cold && ", cold"}) at <b>{formatRate(point.rate)}</b>
        {point.share !== null && `, ${formatShare(point.share)} of its roof`}.
        {point.limit && ` It ${ADVICE[point.limit]}.`}
      </p>
      <RooflinePlot
        {...{ devices, points, selection, onSelect }}
        current={point}
        onPoint={setPointed}
      />
      <p className="wb-note">
        {devices.map((device) => (
          <DeviceChip key={device.name} device={device} />
        ))}
        A dot's area is its op's time.{" "}
        {note ??
          "The roofs were measured on this machine. An op above the slope found its data in a cache."}
        {total > points.length &&
          ` The slowest ${points.length} of ${count(total, "op")} are shown.`}
      </p>
    </div>
  );
}
