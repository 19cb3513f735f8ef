/** The tabs that explain a trace, in the Workbench and in a trace's own output. */
import type { ReactNode } from "react";

import type {
  FindingsDocument,
  GraphDocument,
  OpsDocument,
  ProgressDocument,
  RooflineDocument,
  TimelineDocument,
} from "../documents";
import { Findings } from "../findings/Findings";
import type { Tab } from "../linked";
import { Memory } from "../memory/Memory";
import { Ops } from "../ops/Ops";
import { Roofline } from "../roofline/Roofline";
import type { Selecting } from "../selection";
import type { Send } from "./commands";
import { Outdated } from "./Outdated";

/** A panel's document is absent from outputs that were saved before the panel existed. */
export interface AnalysisProps extends Selecting {
  timeline: TimelineDocument;
  /** Another program's trace has none. */
  graph?: GraphDocument;
  /** Only a Workbench has one. */
  progress?: ProgressDocument;
  findings?: FindingsDocument;
  ops?: OpsDocument;
  roofline?: RooflineDocument;
  send: Send;
}

export function analysisTabs(props: AnalysisProps): Partial<Record<Tab, ReactNode>> {
  return {
    Ops: props.ops && (
      <>
        <Ops {...props} ops={props.ops} />
        {props.roofline && <Roofline {...props} roofline={props.roofline} />}
      </>
    ),
    Memory: (
      <>
        <Outdated progress={props.progress} />
        <Memory {...props} />
      </>
    ),
    Findings: props.findings && (
      <>
        {!props.findings.outdated && <Outdated progress={props.progress} />}
        <Findings document={props.findings} progress={props.progress} send={props.send} />
      </>
    ),
  };
}

/** The badges beside those tabs' names. */
export function analysisCounts({ findings }: AnalysisProps): Partial<Record<Tab, number>> {
  return { Findings: findings?.outdated ? 0 : findings?.findings?.length };
}
