import type { ISessionContext } from "@jupyterlab/apputils";
import type { Kernel, KernelMessage } from "@jupyterlab/services";
import { Throttler } from "@lumino/polling";
import { Signal } from "@lumino/signaling";

import type { StatusProps } from "../hosts/status";
import { ViewPanel, type Views } from "./ViewPanel";

/** It binds no name, and imports nothing into a kernel that has not imported us. */
const QUESTION =
  "'workbench.api.session' in __import__('sys').modules and " +
  "__import__('workbench.jupyter.status', fromlist=['']).status_document(" +
  "__import__('builtins').globals())";
const UNUSED = "This kernel does not use the workbench. Start with: import workbench as wb";

/**
 * The sessions of one notebook's kernel. It asks only while it is visible, and only after the user
 * has run something, so an idle kernel stays idle.
 */
export class StatusPanel extends ViewPanel<StatusProps> {
  private session: ISessionContext | null = null;
  private questions = 0;
  private readonly soon = new Throttler(() => void this.refresh(), {
    limit: 500,
    edge: "trailing",
  });

  follow(session: ISessionContext | null): void {
    if (this.session) Signal.disconnectBetween(this.session, this);
    this.session = session;
    session?.kernelChanged.connect(() => this.start(), this);
    session?.statusChanged.connect((_, status) => {
      if (status === "restarting" || status === "autorestarting" || status === "dead") this.start();
    }, this);
    session?.iopubMessage.connect((_, message) => {
      if (isUsersWork(message)) void this.soon.invoke();
    }, this);
    this.start();
  }

  protected mount(views: Views) {
    return views.mountStatus(this.node);
  }

  protected override onAfterShow(): void {
    this.start();
  }

  override dispose(): void {
    this.soon.dispose();
    super.dispose();
  }

  private start(): void {
    this.questions++;
    if (!this.isVisible) return;
    this.redraw("Waiting for the kernel…");
    void this.soon.invoke();
  }

  private async refresh(): Promise<void> {
    if (!this.isVisible) return;
    const question = ++this.questions;
    const kernel = this.session?.session?.kernel;
    const status = kernel
      ? await ask(kernel)
          .catch(() => ask(kernel))
          .catch(() => "The kernel did not answer. Press Refresh to ask again.")
      : "Open a notebook with a running kernel to see its sessions, devices and memory.";
    if (question === this.questions) this.redraw(status);
  }

  private redraw(status: StatusProps["status"]): void {
    const title = this.session?.name ?? "Workbench";
    this.draw({ title, status, onRefresh: () => void this.refresh() });
  }
}

/** A cell or a widget's command. A silent request, such as another tab's panel's, is neither. */
function isUsersWork({ header, parent_header }: KernelMessage.IMessage): boolean {
  const cause = "msg_type" in parent_header ? parent_header.msg_type : undefined;
  return (
    header.msg_type === "execute_input" || (header.msg_type === "status" && cause === "comm_msg")
  );
}

/** The kernel answers in turn, so after any cell that is running. */
async function ask(kernel: Kernel.IKernelConnection): Promise<StatusProps["status"]> {
  if ((await kernel.info).language_info.name !== "python") return "This is not a Python kernel.";
  const { content } = await kernel.requestExecute({
    code: "",
    silent: true,
    store_history: false,
    stop_on_error: false,
    allow_stdin: false,
    user_expressions: { status: QUESTION },
  }).done;
  if (content.status !== "ok") throw new Error("A cell that failed took this request along.");
  type Reply = { evalue?: string; data?: { "application/json"?: StatusProps["status"] } };
  const reply = content.user_expressions.status as Reply | undefined;
  if (reply?.evalue) return `The kernel could not report: ${reply.evalue}`;
  return reply?.data?.["application/json"] ?? UNUSED;
}
