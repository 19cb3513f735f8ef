/** A component for a host that knows nothing of React. */
import type { ComponentType } from "react";
import { createRoot } from "react-dom/client";

export interface Mounted<Props> {
  draw(props: Props): void;
  unmount(): void;
}

export function mounter<Props extends object>(View: ComponentType<Props>) {
  return (element: HTMLElement): Mounted<Props> => {
    const root = createRoot(element);
    return { draw: (props) => root.render(<View {...props} />), unmount: () => root.unmount() };
  };
}
