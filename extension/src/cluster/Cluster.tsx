/** Starts and stops a local cluster, and lists its tasks and sessions. */
import { useContext, useState } from "react";

import { Alert, Button, DeviceChip, Empty, Section } from "../controls";
import type { ClusterDocument } from "../documents";
import { count } from "../format";
import { HostContext } from "../host";

type Command =
  { type: "start"; tasks: number; emulate: boolean } | { type: "stop" } | { type: "stop_others" };

interface ClusterProps {
  cluster: ClusterDocument;
  send: (command: Command) => void;
}

export function Cluster({ cluster, send }: ClusterProps) {
  const { live } = useContext(HostContext);
  const { state, startable, others, problem } = cluster;
  const hint = startable
    ? "Press Start to run each task in a process of its own on this machine."
    : "This cluster has been closed. Run wb.Cluster() to start another.";
  return (
    <>
      {live ? (
        <Controls {...{ cluster, send }} />
      ) : (
        <div className="wb-toolbar">
          <span className="wb-status">
            A cluster as it was when saved. It ends with its kernel.
          </span>
        </div>
      )}
      {problem && <Alert>{problem}</Alert>}
      {cluster.target !== null && <Members {...cluster} live={live} />}
      {state === "stopped" && <Empty>{live ? hint : "It was not running."}</Empty>}
      {live && others > 0 && (
        <div className="wb-cluster-others" role="note">
          <span className="wb-muted">
            This kernel is also running {count(others, "other cluster")}.
          </span>
          <Button
            icon="stop"
            label={others === 1 ? "End it" : "End them"}
            hint="End their sessions, and drop their variables"
            onClick={() => send({ type: "stop_others" })}
          />
        </div>
      )}
    </>
  );
}

function Controls({ cluster: { state, startable, tasks }, send }: ClusterProps) {
  const [wanted, setWanted] = useState("2");
  const [emulate, setEmulate] = useState(false);
  const start = () => send({ type: "start", tasks: Number(wanted), emulate });
  const busy = state !== "stopped";
  const status = {
    stopped: "Stopped",
    starting: "Starting…",
    running: `${count(tasks.filter(({ alive }) => alive).length, "task")} running`,
    stopping: "Stopping…",
    "stopping others": "Ending the others…",
  };
  return (
    <div className="wb-toolbar" role="group" aria-label="Cluster controls">
      {startable && <Button primary icon="play" label="Start" disabled={busy} onClick={start} />}
      <Button
        icon="stop"
        label="Stop"
        hint="End the cluster's sessions, and drop their variables"
        disabled={state !== "running"}
        onClick={() => send({ type: "stop" })}
      />
      {startable && !busy && (
        <>
          <label className="wb-cluster-settings">
            Tasks
            <input
              type="number"
              min={1}
              value={wanted}
              onChange={(event) => setWanted(event.target.value)}
              onKeyDown={(event) => event.key === "Enter" && start()}
            />
          </label>
          <label className="wb-cluster-settings">
            <input
              type="checkbox"
              checked={emulate}
              onChange={(event) => setEmulate(event.target.checked)}
            />
            Emulate a GPU in each
          </label>
        </>
      )}
      <span className="wb-status" role="status">
        {status[state]}
      </span>
    </div>
  );
}

function Members({ target, tasks, total, sessions, live }: ClusterDocument & { live: boolean }) {
  return (
    <div className="wb-cluster">
      {live && (
        <Section title="To run a graph here">
          <p className="wb-code wb-cluster-target">{`wb.Session(graph, "${target}")`}</p>
        </Section>
      )}
      <Section title="Tasks">
        <div className="wb-cluster-rows" role="table" aria-label="Tasks">
          {tasks.map(({ number, address, alive, devices }) => (
            <div key={address} role="row">
              <b role="rowheader">task {number}</b>
              <span role="cell">
                {devices.map((device) => (
                  <DeviceChip key={device.name} device={device} inTask />
                ))}
              </span>
              <span role="cell" className="wb-code wb-muted" title="Its Dask worker">
                {address}
              </span>
              <span role="cell" className={alive ? undefined : "wb-lost"}>
                {alive ? "running" : "lost"}
              </span>
            </div>
          ))}
        </div>
      </Section>
      <Section title="Sessions">
        {total === 0 ? (
          <p className="wb-muted">None is open.</p>
        ) : (
          <div className="wb-cluster-rows" role="table" aria-label="Sessions">
            {sessions.map(({ number, nodes, version, steps }) => (
              <div key={number} role="row">
                <b role="rowheader">session {number}</b>
                <span role="cell">
                  {count(nodes, "node")}
                  {version !== undefined && `, version ${version}`}
                </span>
                <span role="cell" style={{ gridColumn: "span 2" }}>
                  {count(steps, "step")} run
                </span>
              </div>
            ))}
          </div>
        )}
        {total > sessions.length && (
          <p className="wb-muted">And {count(total - sessions.length, "older session")}.</p>
        )}
      </Section>
    </div>
  );
}
