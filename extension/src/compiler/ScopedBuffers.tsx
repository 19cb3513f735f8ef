/** Each scoped buffer as a strip, to scale: its fields, and the padding that aligns them. */
import { Fragment } from "react";

import { DeviceChip, moveFocus, painted } from "../controls";
import type { BufferLayout, Device, Stage } from "../documents";
import { count, formatBytes } from "../format";
import { nodeOf, type Selecting } from "../selection";

export function ScopedBuffers({ stage, ...selecting }: Selecting & { stage: Stage }) {
  if (stage.buffers.length === 0) return null;
  return (
    <div className="wb-buffers">
      <p className="wb-muted">
        Each buffer to scale, with offsets in bytes. Hatching is padding, which aligns the next
        field.
        {stage.moreBuffers > 0 && ` ${count(stage.moreBuffers, "more buffer")} not drawn.`}
      </p>
      {stage.buffers.map((buffer) => (
        <Strip
          key={buffer.name}
          buffer={buffer}
          device={stage.graph.devices.find(({ name }) => name === buffer.device)}
          {...selecting}
        />
      ))}
    </div>
  );
}

interface StripProps extends Selecting {
  buffer: BufferLayout;
  device: Device | undefined;
}

function Strip({ buffer, device, selection, onSelect }: StripProps) {
  const { name, dtype, fields, nbytes, used } = buffer;
  const selected = new Set(selection);
  return (
    <figure style={painted(device)}>
      <figcaption>
        <b>{name}</b>
        {device && <DeviceChip device={device} />}
        <span className="wb-muted">
          {count(buffer.count, "field")} of {dtype} · {formatBytes(used)} of data ·{" "}
          {formatBytes(nbytes - used)} of padding
          {fields.length < buffer.count && ` · the first ${fields.length} are drawn`}
        </span>
      </figcaption>
      <div
        className="wb-strip"
        role="toolbar"
        aria-label={`Fields of ${name}`}
        onKeyDown={moveFocus}
      >
        {fields.map(({ tensor, offset, nbytes }, index) => {
          const end = offset + nbytes;
          const padding = (fields[index + 1]?.offset ?? end) - end;
          const description = `${tensor}: ${formatBytes(nbytes)} at offset ${offset}`;
          return (
            <Fragment key={offset}>
              <button
                type="button"
                tabIndex={index === 0 ? 0 : -1}
                style={{ flexGrow: nbytes }}
                title={description}
                aria-label={description}
                aria-pressed={selected.has(nodeOf(tensor))}
                onClick={() => onSelect([nodeOf(tensor)])}
              >
                <b>{tensor}</b>
                <span>{formatBytes(nbytes)}</span>
                <i>{offset}</i>
              </button>
              {padding > 0 && (
                <span
                  className="wb-padding"
                  style={{ flexGrow: padding }}
                  title={`${formatBytes(padding)} of padding`}
                />
              )}
            </Fragment>
          );
        })}
      </div>
    </figure>
  );
}
