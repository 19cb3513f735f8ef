import { Widget } from "@lumino/widgets";

import type { Mounted } from "../hosts/mounted";
import { loadViews } from "./views";

export type Views = Awaited<ReturnType<typeof loadViews>>;

/** A panel that shows one of the views, loaded when it first has something to show. */
export abstract class ViewPanel<Props> extends Widget {
  private view?: Promise<Mounted<Props>>;

  constructor() {
    super();
    this.addClass("wb-lab-panel");
  }

  protected abstract mount(views: Views): Mounted<Props>;

  protected draw(props: Props): void {
    if (this.isDisposed) return;
    this.view ??= loadViews().then((views) => this.mount(views));
    this.view.then(
      (view) => this.isDisposed || view.draw(props),
      (error) => (this.node.textContent = `The views failed to load: ${String(error)}`),
    );
  }

  override dispose(): void {
    if (this.isDisposed) return;
    void this.view?.then((view) => view.unmount());
    super.dispose();
  }
}
