import { showErrorMessage } from "@jupyterlab/apputils";
import type { DocumentRegistry } from "@jupyterlab/docregistry";
import type { Contents } from "@jupyterlab/services";

import type { ViewedFile } from "../documents";
import type { FileProps } from "../hosts/file";
import type { Server } from "./server";
import { ViewPanel, type Views } from "./ViewPanel";

/** A graph or a trace, as the server read it. The file itself never comes to the browser. */
export class FileViewer extends ViewPanel<FileProps> {
  private file?: ViewedFile;
  private readings = 0;

  constructor(
    private readonly context: DocumentRegistry.Context,
    private readonly server: Server,
    contents: Contents.IManager,
    /** Says whether the editor is a tab of this page. */
    private readonly openEditor: (path: string) => Promise<boolean>,
  ) {
    super();
    context.model.readOnly = true;
    // JupyterLab's own would delete the file to be replaced, and then have nothing to write.
    context.saveAs = async () => {
      await showErrorMessage("This is only a view", "Use Duplicate in the file browser.");
      return false;
    };
    void context.ready.then(() => {
      if (this.isDisposed) return;
      // Disposing of a widget cuts the connections that name it.
      context.fileChanged.connect(() => void this.read(), this);
      contents.fileChanged.connect((_, { type, newValue }) => {
        if (type === "save" && newValue?.path === context.path) void this.read();
      }, this);
      void this.read();
    });
  }

  protected mount(views: Views) {
    return views.mountFile(this.node);
  }

  private async read(): Promise<void> {
    const reading = ++this.readings;
    if (!this.file) this.redraw();
    const [file, problem] = await this.server.view(this.context.localPath).then(
      (file) => [file, undefined] as const,
      (error: Error) => [undefined, `This file cannot be shown. ${error.message}`] as const,
    );
    if (reading !== this.readings) return;
    this.file = file;
    this.redraw(problem);
  }

  private async edit(): Promise<void> {
    const inPlace = this.file?.editing?.how === "in place";
    const { path } = inPlace ? this.context : await this.server.copyGraph(this.context.localPath);
    if ((await this.openEditor(path)) && inPlace) this.parent?.close();
  }

  private redraw(problem?: string): void {
    const onEdit = () => void this.edit().catch((error: Error) => this.redraw(error.message));
    this.draw({ file: this.file, problem, onEdit });
  }
}
