/** Live bytes under a timeline's lanes, on its axis: a track per device. */
import { painted } from "../controls";
import { formatBytes } from "../format";
import type { Range } from "../timeline/bars";
import { bytesAt, columns, outline, scaleOf, type Track, TRACK_HEIGHT } from "./curves";

const PADDING = 4;

interface TracksProps {
  tracks: Track[];
  range: Range;
  width: number;
  top: number;
}

export function Tracks({ tracks, range, width, top }: TracksProps) {
  return tracks.map((track, index) => {
    const { device, curves } = track;
    const scale = scaleOf(track, tracks);
    const floor = top + (index + 1) * TRACK_HEIGHT - PADDING / 2;
    const y = (bytes: number) => floor - (bytes / scale) * (TRACK_HEIGHT - 2 * PADDING);
    return (
      <g key={device.name} className="wb-memory-track" style={painted(device)}>
        {index === 0 && <line x2={width} y1={top + 0.5} y2={top + 0.5} />}
        <path className="wb-memory-area" d={outline(columns(curves, range, width), y)} />
      </g>
    );
  });
}

export function TrackNames({ tracks }: { tracks: Track[] }) {
  return tracks.map(({ device, peak }) => (
    <p
      key={device.name}
      className="wb-memory-name"
      style={{ ...painted(device), height: TRACK_HEIGHT }}
      title={`${device.label}: live memory, which peaks at ${formatBytes(peak)}`}
    >
      <b>{device.name.replace(/^task:(\d+)\//, "task $1 ")}</b>
      <span>memory ≤ {formatBytes(peak)}</span>
    </p>
  ));
}

interface TrackTooltipProps {
  track: Track;
  time: number;
  top: number;
  range: Range;
}

export function TrackTooltip({ track, time, top, range }: TrackTooltipProps) {
  const bytes = bytesAt(track.curves, time);
  if (bytes === undefined) return null;
  const along = (100 * (time - range.start)) / (range.end - range.start);
  return (
    <div
      className="wb-tooltip"
      role="status"
      style={{ left: `${along}%`, top, translate: `-${along}% -100%` }}
    >
      <b>{formatBytes(bytes)} live</b>
      on {track.device.label}
    </div>
  );
}
