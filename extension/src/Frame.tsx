/** The box around any view, in any host. */
import { Component, type ReactNode } from "react";

import { Alert } from "./controls";
import { type Versioned, versionProblem } from "./documents";
import { Root } from "./Root";

interface FrameProps {
  view: string;
  documents: Versioned[];
  children: ReactNode;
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
