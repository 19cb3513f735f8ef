/**
 * Stands between one notebook and its kernel's widgets. It writes their outputs and their hand work
 * into the notebook, knows which are alive, and tells a widget when no output shows it any more.
 */
import type { ICellModel, ICodeCellModel } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";
import type { IRenderMime } from "@jupyterlab/rendermime";
import { type Kernel, KernelMessage } from "@jupyterlab/services";
import { JSONExt, type JSONObject, type ReadonlyPartialJSONObject } from "@lumino/coreutils";
import { Signal } from "@lumino/signaling";

import { MIME_TYPE, type Stored } from "../../documents";

/** Moving a cell takes its outputs away and puts them back. */
const SETTLING_MS = 300;

/** What a widget sends when it has changed, inside a widget message. */
interface Delivery {
  content?:
    | { type: "output"; data?: ReadonlyPartialJSONObject }
    | { type: "keep"; cell: string; value?: JSONObject };
}
const METADATA_KEY = "dataflow-workbench";

export function storedIn({ data }: IRenderMime.IMimeModel): Stored | undefined {
  return data[MIME_TYPE] as Stored | undefined;
}

export class Keeper {
  /** Widgets may have come to life or died. */
  readonly changed = new Signal<this, void>(this);
  isDisposed = false;
  /** For each live widget that has had an output here, whether it still has. */
  private readonly shown = new Map<string, boolean>();
  /** The requests to run a cell that await their reply. */
  private readonly running = new Set<string>();
  private timer?: ReturnType<typeof setTimeout>;

  constructor(private readonly panel: NotebookPanel) {
    const { statusChanged, kernelChanged, iopubMessage } = panel.sessionContext;
    statusChanged.connect((_, status) => {
      if (["restarting", "autorestarting", "dead"].includes(status)) this.running.clear();
      this.announce();
    }, this);
    kernelChanged.connect((_, { newValue }) => {
      this.running.clear();
      newValue?.anyMessage.connect((_, message) => this.overhear(message), this);
      this.announce();
    }, this);
    iopubMessage.connect((_, message) => this.receive(message), this);
    panel.model?.contentChanged.connect(() => this.reportSoon(), this);
  }

  /** Widget state that was saved with the notebook makes models too, but they have no comm. */
  isAlive(model: string): boolean {
    return this.panel.sessionContext.session?.kernel?.hasComm(model) ?? false;
  }

  /** An output has begun to show this live widget. */
  noteShown(model: string): void {
    if (!this.shown.has(model)) this.shown.set(model, true);
  }

  dispose(): void {
    this.isDisposed = true;
    clearTimeout(this.timer);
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
    if (content?.type === "keep" && content.value) this.keep(comm_id, content.cell, content.value);
    if (content?.type !== "output" || !content.data?.[MIME_TYPE]) return;
    for (const [, output] of this.outputs())
      if (storedIn(output)?.model === comm_id && !JSONExt.deepEqual(output.data, content.data))
        output.setData({ data: content.data });
    this.announce();
  }

  /**
   * A cell's id changes when it is pasted, or when a notebook that saves no ids is opened again.
   * Then it is the cell that has this very record, or else the widget's output.
   */
  private keep(model: string, id: string, record: JSONObject): void {
    const cells = [...(this.panel.model?.cells ?? [])];
    const recordOf = (cell: ICellModel) => cell.getMetadata(METADATA_KEY) as JSONObject | undefined;
    const showing = [...this.outputs()].find(([, output]) => storedIn(output)?.model === model);
    const cell =
      cells.find((cell) => cell.id === id) ??
      (showing && (cells.find((cell) => recordOf(cell)?.id === record.id) ?? showing[0]));
    cell?.setMetadata(METADATA_KEY, record);
  }

  private overhear({ msg, direction }: Kernel.IAnyMessageArgs): void {
    const { msg_type, msg_id } = msg.header;
    if (direction === "send" && msg_type === "execute_request" && "cellId" in msg.metadata)
      this.running.add(msg_id);
    if (msg_type === "execute_reply" && "msg_id" in msg.parent_header)
      if (this.running.delete(msg.parent_header.msg_id)) this.reportSoon();
  }

  private reportSoon(): void {
    clearTimeout(this.timer);
    if (this.shown.size > 0) this.timer = setTimeout(() => this.report(), SETTLING_MS);
  }

  /** A cell that waits to run has no output yet, and may be about to show the same widget. */
  private report(): void {
    if (this.running.size > 0) return;
    const cells = new Map([...this.outputs()].map(([cell, out]) => [storedIn(out)?.model, cell]));
    for (const [model, wasShown] of this.shown) {
      const cell = cells.get(model);
      if (!this.isAlive(model)) this.shown.delete(model);
      else if (wasShown !== (cell !== undefined)) {
        this.shown.set(model, !wasShown);
        this.tell(model, cell ? { type: "back", cell: cell.id } : { type: "gone" });
      }
    }
  }

  private tell(comm_id: string, content: JSONObject): void {
    const kernel = this.panel.sessionContext.session?.kernel;
    kernel?.sendShellMessage(
      KernelMessage.createMessage<KernelMessage.ICommMsgMsg<"shell">>({
        msgType: "comm_msg",
        channel: "shell",
        session: kernel.clientId,
        content: { comm_id, data: { method: "custom", content } },
      }),
    );
  }

  private *outputs(): Iterable<[ICellModel, IRenderMime.IMimeModel]> {
    for (const cell of this.panel.model?.cells ?? []) {
      if (cell.type !== "code") continue;
      const { outputs } = cell as ICodeCellModel;
      for (let index = 0; index < outputs.length; index++) yield [cell, outputs.get(index)];
    }
  }
}
