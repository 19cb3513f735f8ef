/** Marks results that no longer tell of the graph on the canvas, or of the feeds beside it. */
import { useContext } from "react";

import type { ProgressDocument } from "../documents";
import { HostContext } from "../host";

/** At the head of a tab. */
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

/** Under a figure in the side panel. */
export function Old({ progress }: { progress: ProgressDocument }) {
  if (!progress.outdated || progress.running) return null;
  return <p className="wb-old">Old: from before {progress.outdated}.</p>;
}
