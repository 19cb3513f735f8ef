/** The side panel: a kernel's sessions, devices and memory. */
import type { ReactNode } from "react";

import { Button, DeviceChip, Empty } from "../controls";
import type { SessionStatus, StatusDocument } from "../documents";
import { count, formatBytes } from "../format";
import { Frame } from "../Frame";
import { mounter } from "./mounted";

export interface StatusProps {
  /** The notebook's name. */
  title: string;
  /** A sentence, where there is no document. */
  status: StatusDocument | string;
  onRefresh: () => void;
}

function Status({ title, status, onRefresh }: StatusProps) {
  return (
    <Frame view="status" documents={typeof status === "string" ? [] : [status]}>
      <header className="wb-file-heading">
        <b title={title}>{title}</b>
        <Button label="Refresh" onClick={onRefresh} />
      </header>
      {typeof status === "string" ? <Empty>{status}</Empty> : <Sessions {...status} />}
    </Frame>
  );
}

function Sessions({ processBytes, total, sessions }: StatusDocument) {
  return (
    <div className="wb-sessions">
      <section aria-label="Kernel">
        <h5>Kernel</h5>
        <Row name="Memory in use" value={formatBytes(processBytes)} />
        <Row name="Open sessions" value={total.toLocaleString("en")} />
      </section>
      {sessions.map((session) => (
        <Session key={session.number} {...session} />
      ))}
      {total === 0 && <Empty>Make a wb.Session or a wb.Workbench, and it appears here.</Empty>}
      {total > sessions.length && (
        <Empty>And {count(total - sessions.length, "older session")}.</Empty>
      )}
    </div>
  );
}

function Session(props: SessionStatus) {
  const { number, names, nodes, jit, constantBytes, target, devices } = props;
  const name = names.join(", ") || `Session ${number}`;
  return (
    <section aria-label={name}>
      <h4 className={names.length ? "wb-code" : undefined}>{name}</h4>
      <p className="wb-muted">
        {count(nodes, "node")} · {formatBytes(constantBytes)} of constants{jit && " · JIT"}
      </p>
      {target && <p className="wb-muted">on {target}</p>}
      <h5>Variables, by device</h5>
      {devices.map((device) => (
        <Row
          key={device.name}
          name={<DeviceChip device={device} />}
          value={device.variableBytes === null ? "no answer" : formatBytes(device.variableBytes)}
        />
      ))}
    </section>
  );
}

function Row({ name, value }: { name: ReactNode; value: string }) {
  return (
    <p className="wb-session-row">
      <span>{name}</span> <span>{value}</span>
    </p>
  );
}

export const mountStatus = mounter(Status);
