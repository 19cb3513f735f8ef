import { showErrorMessage } from "@jupyterlab/apputils";
import type { DocumentRegistry } from "@jupyterlab/docregistry";
import type { Contents } from "@jupyterlab/services";

import type { EditorCommand } from "../editor/protocol";
import type { EditorDocuments, FileEditorProps } from "../hosts/file";
import { Refusal, type Server } from "./server";
import { ViewPanel, type Views } from "./ViewPanel";

/**
 * A graph file being edited. The document's model holds the file's bytes, and the server turns
 * each edit into new bytes. So the dirty mark, saving, reverting and the check for a file changed
 * on disk are all JupyterLab's own, and a server that forgets us loses only the undo history.
 */
export class FileEditor extends ViewPanel<FileEditorProps> {
  /** The server's editor, and the bytes of the graph that it holds. */
  private remote?: { key: string; content: string };
  private documents?: EditorDocuments;
  private problem?: string;
  /** The views count edits, and must not see the count start again with a new editor. */
  private revision = 0;
  private form?: EditorCommand;
  private queue = Promise.resolve();
  private saving?: { content: string; meant: Promise<string | undefined>; later?: string };

  constructor(
    private readonly context: DocumentRegistry.Context,
    private readonly server: Server,
    contents: Contents.IManager,
  ) {
    super();
    window.addEventListener("keydown", this.commitBeforeSaving, true); // ahead of JupyterLab
    void context.ready.then(() => {
      if (this.isDisposed) return;
      const follow = () => this.inTurn(() => this.connect());
      context.model.contentChanged.connect(follow, this);
      context.saveState.connect((_, state) => this.followSave(state), this);
      contents.fileChanged.connect((_, change) => this.followSaveAs(change), this);
      follow();
    });
  }

  protected mount(views: Views) {
    return views.mountFileEditor(this.node);
  }

  override dispose(): void {
    window.removeEventListener("keydown", this.commitBeforeSaving, true);
    if (!this.isDisposed) void this.queue.then(() => this.disconnect());
    super.dispose();
  }

  private readonly send = (command: EditorCommand) => {
    this.inTurn(async () => {
      if (command.type === "form") this.form = command;
      if (command.type === "edit") this.problem = undefined;
      await this.carryOut(command)
        .catch((error: unknown) => {
          // Whether or not the server made the edit, the document says what the graph is.
          this.disconnect();
          if (error instanceof Refusal && error.status === 404) return this.carryOut(command);
          throw error;
        })
        .finally(() => (this.revision += Number(command.type === "edit")));
    });
  };

  /** A box sends its text when it loses the focus, and Ctrl+S means that text too. */
  private readonly commitBeforeSaving = ({ key, ctrlKey, metaKey, target }: KeyboardEvent) => {
    const typing = target instanceof HTMLInputElement && this.node.contains(target);
    if (!typing || key !== "s" || !(ctrlKey || metaKey)) return;
    target.blur();
    target.focus();
  };

  /** Ctrl+S can overtake an edit that is on its way to the server. Then it saves once more. */
  private followSave(state: DocumentRegistry.SaveState): void {
    const { model } = this.context;
    if (state === "started") {
      const meant = this.queue.then(() => this.remote?.content);
      this.saving = { content: model.toString(), meant };
    }
    const { saving } = this;
    if (state === "started" || !saving) return;
    this.saving = undefined;
    if (state === "failed") return;
    // Older JupyterLabs clear the mark even if the document changed while it was being saved.
    if (saving.later === model.toString()) model.dirty = true;
    void saving.meant.then((meant) => {
      const missed = meant !== undefined && meant !== saving.content;
      if (missed && !this.isDisposed) this.context.save().catch(() => undefined); // it shows why
    });
  }

  /** JupyterLab writes the same bytes under any name, but a .pbtxt is text and a .pb is not. */
  private followSaveAs({ type, newValue }: Contents.IChangedArgs): void {
    const path = newValue?.path ?? "";
    const isOther = path !== this.context.path && /\.pb(txt)?$/i.test(path);
    if (type !== "save" || !this.saving?.content || !isOther) return;
    this.server
      .convert(path, this.saving.content)
      .catch((error: Error) => showErrorMessage(`${path} keeps the form that it had`, error));
  }

  private inTurn(work: () => Promise<unknown>): void {
    this.queue = this.queue.then(async () => {
      try {
        if (!this.isDisposed) await work();
      } catch (error) {
        this.problem = (error as Error).message;
      }
      this.redraw();
    });
    this.redraw();
  }

  private async carryOut(command: EditorCommand): Promise<void> {
    const remote = await this.connect();
    const { documents, content } = await this.server.command(remote.key, command);
    const { model } = this.context;
    if (this.isDisposed || model.toString() !== remote.content) return; // reverted meanwhile
    this.documents = { ...this.documents!, ...documents };
    if (content === undefined) return;
    remote.content = content;
    model.fromString(content);
    model.sharedModel.clearUndoHistory(); // it would keep every version of the bytes
    model.dirty = true;
    if (this.saving) this.saving.later = content;
  }

  /** The server's editor of the document as it is now, which a revert or a second tab can change. */
  private async connect() {
    const content = this.context.model.toString();
    if (this.remote?.content === content) return this.remote;
    this.disconnect();
    const opened = await this.server.openEditor(this.context.localPath, content).catch((error) => {
      if (error instanceof Refusal) this.documents = undefined; // they are another graph's
      throw error;
    });
    const formed = this.form && (await this.server.command(opened.key, this.form));
    this.documents = { ...this.documents, ...opened.documents, ...formed?.documents };
    this.problem = undefined;
    return (this.remote = { key: opened.key, content });
  }

  private disconnect(): void {
    // If this fails, the server drops the editor in time by itself.
    if (this.remote) this.server.closeEditor(this.remote.key).catch(() => undefined);
    this.remote = undefined;
  }

  private redraw(): void {
    if (this.isDisposed) return;
    const { problem, revision, send } = this;
    const documents = this.documents && {
      ...this.documents,
      editor: { ...this.documents.editor, revision },
    };
    this.draw({ documents, problem, send });
  }
}
