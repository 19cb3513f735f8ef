/** Watches one notebook's kernel: which widgets are alive, and what their outputs should hold. */
import type { ICodeCellModel } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";
import type { IRenderMime } from "@jupyterlab/rendermime";
import type { KernelMessage } from "@jupyterlab/services";
import { JSONExt, type ReadonlyPartialJSONObject } from "@lumino/coreutils";
import { Signal } from "@lumino/signaling";

import type { Stored } from "../../hosts/snapshot";

export const MIME_TYPE = "application/vnd.dataflow-workbench+json";

/** What `workbench/widgets/_view.py` sends when a widget has changed, inside a widget message. */
interface Delivery {
  content?: { type?: string; data?: ReadonlyPartialJSONObject };
}

export function storedIn({ data }: IRenderMime.IMimeModel): Stored | undefined {
  return data[MIME_TYPE] as Stored | undefined;
}

export class Keeper {
  /** Widgets may have come to life or died. */
  readonly changed = new Signal<this, void>(this);
  isDisposed = false;

  constructor(private readonly panel: NotebookPanel) {
    const { statusChanged, kernelChanged, iopubMessage } = panel.sessionContext;
    statusChanged.connect(() => this.announce(), this);
    kernelChanged.connect(() => this.announce(), this);
    iopubMessage.connect((_, message) => this.receive(message), this);
  }

  /** Widget state that was saved with the notebook makes models too, but they have no comm. */
  isAlive(model: string): boolean {
    return this.panel.sessionContext.session?.kernel?.hasComm(model) ?? false;
  }

  dispose(): void {
    this.isDisposed = true;
    Signal.clearData(this);
  }

  /** A kernel says that it is restarting before it drops its comms. */
  private announce(): void {
    setTimeout(() => this.changed.emit());
  }

  private receive(message: KernelMessage.IMessage): void {
    if (message.header.msg_type !== "comm_msg") return;
    const { comm_id, data } = (message as KernelMessage.ICommMsgMsg).content;
    const { content } = data as Delivery;
    if (content?.type !== "output" || !content.data?.[MIME_TYPE]) return;
    for (const output of this.outputs())
      if (storedIn(output)?.model === comm_id && !JSONExt.deepEqual(output.data, content.data))
        output.setData({ data: content.data });
    this.announce();
  }

  private *outputs(): Iterable<IRenderMime.IMimeModel> {
    for (const cell of this.panel.model?.cells ?? []) {
      if (cell.type !== "code") continue;
      const { outputs } = cell as ICodeCellModel;
      for (let index = 0; index < outputs.length; index++) yield outputs.get(index);
    }
  }
}
