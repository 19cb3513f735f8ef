/** Devices by task. Where there is only one task, it goes unmentioned. */
import { Fragment, type ReactNode } from "react";

import type { Device } from "./documents";

/** The label for a place that has already named the task: "GPU:0" for "task 1 GPU:0". */
export function labelInTask({ label, task }: Device): string {
  return task === undefined ? label : label.replace(`task ${task} `, "");
}

interface ByTaskProps<D> {
  devices: D[];
  children: (device: D) => ReactNode;
}

export function ByTask<D extends Device>({ devices, children }: ByTaskProps<D>) {
  return [...new Set(devices.map(({ task }) => task))].map((task) => {
    const members = devices
      .filter((device) => device.task === task)
      .map((device) => <Fragment key={device.name}>{children(device)}</Fragment>);
    if (task === undefined) return <Fragment key="only">{members}</Fragment>;
    return (
      <span key={task} className="wb-task" role="group" aria-label={`Task ${task}`}>
        <b>task {task}</b>
        <span>{members}</span>
      </span>
    );
  });
}
