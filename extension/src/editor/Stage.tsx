/** A canvas and its side panel. The graph can be edited if Python is there to do it. */
import { type ReactNode, useContext } from "react";

import { classes } from "../controls";
import type { EditorDocument } from "../documents";
import { Canvas, type CanvasProps } from "../graph/Canvas";
import { HostContext } from "../host";
import { EditableCanvas } from "./EditableCanvas";
import type { EditingProps } from "./useEditing";

export interface StageProps extends CanvasProps, Omit<EditingProps, "editor"> {
  editor?: EditorDocument | null;
}

export function Stage(props: StageProps & { fills?: boolean; children: ReactNode }) {
  const { editor, fills, children } = props;
  const { live } = useContext(HostContext);
  return (
    <div className={classes("wb-stage", fills && "wb-fills")}>
      {live && editor ? (
        <EditableCanvas {...props} editor={editor} />
      ) : (
        <>
          <Canvas {...props} />
          {children}
        </>
      )}
    </div>
  );
}
