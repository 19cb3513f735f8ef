/** One output. A live widget stays mounted, however often its snapshot is rewritten. */
import { type IRenderMime, type IRenderMimeRegistry, MimeModel } from "@jupyterlab/rendermime";
import { Panel, Widget } from "@lumino/widgets";

import type { Stored } from "../../documents";
import { loadViews } from "../views";
import { type Keeper, storedIn } from "./keeper";

const WIDGET_TYPE = "application/vnd.jupyter.widget-view+json";
const SAVED_NOTE = "Saved output. Run its cell again to run or change it.";

export class Output extends Panel implements IRenderMime.IRenderer {
  private stored?: Stored;
  /** What is on show: a live model's id, or a packed snapshot. */
  private shown?: string;

  constructor(
    private readonly keeper: Keeper,
    private readonly rendermime: IRenderMimeRegistry,
    private readonly insertCell: (element: HTMLElement, source: string) => void,
  ) {
    super();
    this.addClass("wb-output");
    keeper.changed.connect(() => void this.choose(), this);
  }

  async renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    this.stored = storedIn(model) ?? ({} as Stored);
    // Once saved, the reference could only make nbconvert, or a front end without this extension,
    // prefer a dead widget to the picture. It is removed after the output area has finished adding.
    if (WIDGET_TYPE in model.data) setTimeout(() => forgetWidget(model));
    await this.choose();
  }

  private async choose(): Promise<void> {
    if (!this.stored || this.isDisposed) return;
    const { model, packed } = this.stored;
    const live =
      typeof model === "string" &&
      this.keeper.isAlive(model) &&
      this.rendermime.mimeTypes.includes(WIDGET_TYPE);
    const wanted = live ? model : String(packed);
    if (wanted === this.shown) return;
    this.shown = wanted;
    this.node.dataset.live = String(live);
    this.widgets[0]?.dispose();
    await (live ? this.showLive(model) : this.showSaved(this.stored));
  }

  private async showLive(model_id: string): Promise<void> {
    this.keeper.noteShown(model_id);
    const renderer = this.rendermime.createRenderer(WIDGET_TYPE);
    this.addWidget(renderer);
    const data = { [WIDGET_TYPE]: { version_major: 2, version_minor: 0, model_id } };
    await renderer.renderModel(new MimeModel({ data }));
  }

  private async showSaved(stored: Stored): Promise<void> {
    const holder = new Widget();
    this.addWidget(holder);
    const { mountSaved } = await loadViews();
    if (holder.isDisposed) return;
    const unmount = mountSaved(stored, holder.node, {
      insertCell: (source) => this.insertCell(holder.node, source),
      note: stored.model ? SAVED_NOTE : undefined,
    });
    holder.disposed.connect(unmount);
  }
}

function forgetWidget(model: IRenderMime.IMimeModel): void {
  const data = { ...model.data };
  delete data[WIDGET_TYPE];
  model.setData({ data });
}
