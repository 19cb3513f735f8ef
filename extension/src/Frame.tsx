/** The box around any view, in any host. */
import { Component, type ReactNode } from "react";

import { Alert } from "./controls";
import { VERSION, type Versioned } from "./documents";
import { Root } from "./Root";

interface FrameProps {
  view: string;
  documents: Versioned[];
  children: ReactNode;
}

/** Why these documents cannot be drawn, or null if they can. */
export function versionProblem(documents: Versioned[]): string | null {
  const other = documents.find(({ version }) => version !== VERSION);
  return other
    ? `This output has format version ${other.version}, but these views read version ${VERSION}. ` +
        "Restart the kernel and run the cell again."
    : null;
}

/** A class, because only a class can catch an error in the components below it. */
export class Frame extends Component<FrameProps, { crash: string | null }> {
  state = { crash: null };

  static getDerivedStateFromError(error: unknown) {
    return { crash: `This view could not be drawn: ${String(error)}` };
  }

  render() {
    const { view, documents, children } = this.props;
    const problem = versionProblem(documents) ?? this.state.crash;
    return (
      <Root view={view}>
        <style href={`dataflow-workbench-${STYLE_SHEET.length}`} precedence="default">
          {STYLE_SHEET}
        </style>
        {problem ? <Alert>{problem}</Alert> : children}
      </Root>
    );
  }
}
