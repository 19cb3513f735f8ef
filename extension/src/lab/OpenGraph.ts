import { showErrorMessage } from "@jupyterlab/apputils";
import type { DocumentRegistry } from "@jupyterlab/docregistry";
import type { Contents } from "@jupyterlab/services";

import type { EditorCommand } from "../editor/protocol";
import type { EditorDocuments, FileEditorProps } from "../hosts/file";
import { Refusal, type Server } from "./server";

/**
 * A graph file being edited. All its tabs share this, and so one undo history and one selection.
 *
 * The document's model holds the file's bytes, and the server turns each edit into new bytes. So
 * saving, reverting and the check for a file changed on disk are JupyterLab's own, and a server that
 * forgets us loses only the undo history. Work that has yet to reach the model counts as unsaved,
 * and a save waits for the edits that are on their way.
 */
export class OpenGraph {
  /** Each is called when there is something new to draw. */
  readonly tabs = new Set<(props: FileEditorProps) => void>();
  /** The server's editor, and the bytes of the graph that it holds. */
  private remote?: { key: string; content: string };
  private documents?: EditorDocuments;
  private problem?: string;
  private selection: string[] = [];
  /** The views count edits, and must not see the count start again with a new editor. */
  private revision = 0;
  private form?: EditorCommand;
  private queue = Promise.resolve();
  private editsOnTheirWay = 0;
  private typing = false;
  /** The bytes after the last edit. Any others in the model came from the disk. */
  private edited?: string;
  /** The model is marked dirty only for work that has not reached it, and may come to nothing. */
  private markedAhead = false;

  constructor(
    private readonly context: DocumentRegistry.Context,
    private readonly server: Server,
    private readonly contents: Contents.IManager,
  ) {
    // JupyterLab has no hook that can delay a save.
    const [save, saveAs] = [context.save.bind(context), context.saveAs.bind(context)];
    context.save = () => this.save(save);
    context.saveAs = () => this.saveAs(saveAs);
    context.disposed.connect(() => void this.queue.then(() => this.disconnect()));
    void context.ready.then(() => {
      const follow = () => this.inTurn(() => this.connect());
      context.model.contentChanged.connect(follow);
      follow();
    });
  }

  /** Whether some box holds text that has not been sent. */
  setTyping(typing: boolean): void {
    this.typing = typing;
    this.mark();
  }

  redraw(): void {
    const { problem, revision, selection, onSelect, send } = this;
    const documents = this.documents && {
      ...this.documents,
      editor: { ...this.documents.editor, revision },
    };
    for (const draw of this.tabs) draw({ documents, problem, selection, onSelect, send });
  }

  private readonly onSelect = (selection: string[]) => {
    this.selection = selection;
    this.redraw();
  };

  private readonly send = (command: EditorCommand) => {
    const edits = Number(command.type === "edit");
    this.editsOnTheirWay += edits;
    if (edits) this.setTyping(false);
    this.inTurn(async () => {
      if (command.type === "form") this.form = command;
      if (edits) this.problem = undefined;
      try {
        await this.carryOut(command).catch((error: unknown) => {
          // Whether or not the server made the edit, the document says what the graph is.
          this.disconnect();
          if (error instanceof Refusal && error.status === 404) return this.carryOut(command);
          throw error;
        });
      } finally {
        this.revision += edits;
        this.editsOnTheirWay -= edits;
        this.mark();
      }
    });
  };

  private mark(): void {
    const { model, isDisposed } = this.context;
    if (isDisposed) return;
    if (this.typing || this.editsOnTheirWay > 0) {
      if (!model.dirty) model.dirty = this.markedAhead = true;
    } else if (this.markedAhead) model.dirty = this.markedAhead = false;
  }

  private async save(write: () => Promise<void>): Promise<void> {
    await this.queue;
    const { model } = this.context;
    const written = model.toString();
    await write();
    // Older JupyterLabs clear the mark even if the document changed while it was being saved.
    if (this.context.isDisposed) return;
    if (model.toString() === this.edited && this.edited !== written) model.dirty = true;
    this.mark();
  }

  /** JupyterLab writes the same bytes under any name, but a .pbtxt is text and a .pb is not. */
  private async saveAs<T>(write: () => Promise<T>): Promise<T> {
    await this.queue;
    const content = this.context.model.toString();
    const convert = (_: unknown, { type, newValue }: Contents.IChangedArgs) => {
      const path = newValue?.path ?? "";
      if (type !== "save" || path === this.context.path || !/\.pb(txt)?$/i.test(path)) return;
      this.server
        .convert(path, content)
        .catch((error: Error) => showErrorMessage(`${path} keeps the form that it had`, error));
    };
    this.contents.fileChanged.connect(convert);
    return write().finally(() => this.contents.fileChanged.disconnect(convert));
  }

  private inTurn(work: () => Promise<unknown>): void {
    this.queue = this.queue.then(async () => {
      try {
        if (!this.context.isDisposed) await work();
      } catch (error) {
        this.problem = (error as Error).message;
      }
      this.redraw();
    });
  }

  private async carryOut(command: EditorCommand): Promise<void> {
    const remote = await this.connect();
    const { documents, content } = await this.server.command(remote.key, command);
    const { model, isDisposed } = this.context;
    if (isDisposed || model.toString() !== remote.content) return; // reverted meanwhile
    this.documents = { ...this.documents!, ...documents };
    if (content === undefined) return;
    const renamed = new Map(Object.entries(this.documents.editor.renamed));
    this.selection = this.selection.map((name) => renamed.get(name) ?? name);
    remote.content = this.edited = content;
    model.fromString(content);
    model.sharedModel.clearUndoHistory(); // it would keep every version of the bytes
    model.dirty = true;
    this.markedAhead = false;
  }

  /** The server's editor of the document as it is now, which a revert can change. */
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
}
