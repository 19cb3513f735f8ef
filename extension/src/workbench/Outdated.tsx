/** Heads a tab whose run no longer tells of the graph on the canvas. */
import { useContext } from "react";

import type { ProgressDocument } from "../documents";
import { HostContext } from "../host";

export function Outdated({ progress }: { progress?: ProgressDocument }) {
  const { live } = useContext(HostContext);
  if (!progress?.outdated || progress.running) return null;
  return (
    <p className="wb-outdated" role="status">
      This run is from before {progress.outdated}.
      {live && " Press Step or Run to see the difference."}
    </p>
  );
}
