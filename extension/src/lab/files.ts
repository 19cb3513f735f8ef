/** Graph and trace files in the file browser: their types, a viewer and an editor. */
import {
  ILayoutRestorer,
  type JupyterFrontEnd,
  type JupyterFrontEndPlugin,
} from "@jupyterlab/application";
import { WidgetTracker } from "@jupyterlab/apputils";
import {
  ABCWidgetFactory,
  Base64ModelFactory,
  type DocumentRegistry,
  DocumentWidget,
} from "@jupyterlab/docregistry";
import type { Widget } from "@lumino/widgets";

import { FileEditor } from "./FileEditor";
import { FileViewer } from "./FileViewer";
import { graphIcon, traceIcon } from "./icons";
import { OpenGraph } from "./OpenGraph";
import { Server } from "./server";

const VIEWER = "Workbench Viewer";
const EDITOR = "Workbench Graph Editor";

const FILE_TYPES = [
  {
    name: "workbench-graph",
    displayName: "Graph",
    extensions: [".pbtxt", ".pb", ".meta"],
    icon: graphIcon,
  },
  {
    name: "workbench-trace",
    displayName: "Trace",
    extensions: [".trace.json", ".trace.json.gz"],
    icon: traceIcon,
  },
  // PyTorch names its traces so. No other viewer can show the file, so ours takes it.
  { name: "workbench-gzipped-json", displayName: "Gzipped JSON", extensions: [".json.gz"] },
];

/** With no format, JupyterLab fetches none of a file's content, however large it is. */
class UnreadModelFactory extends Base64ModelFactory {
  override get name() {
    return "workbench-unread";
  }

  override get fileFormat() {
    return null;
  }
}

class Factory extends ABCWidgetFactory<DocumentWidget> {
  constructor(
    options: DocumentRegistry.IWidgetFactoryOptions<DocumentWidget>,
    private readonly content: (context: DocumentRegistry.Context) => Widget,
  ) {
    super(options);
  }

  protected createNewWidget(context: DocumentRegistry.Context): DocumentWidget {
    const widget = new DocumentWidget({ context, content: this.content(context) });
    widget.toolbar.hide();
    return widget;
  }
}

function activate(app: JupyterFrontEnd, restorer: ILayoutRestorer | null): void {
  const { commands, docRegistry, serviceManager } = app;
  const server = new Server(serviceManager.serverSettings);
  const openEditor = async (path: string) => {
    const tab = (await commands.execute("docmanager:open", { path, factory: EDITOR })) as
      Widget | undefined;
    return tab?.isAttached ?? false; // Notebook 7 opens another page instead
  };

  for (const type of FILE_TYPES) docRegistry.addFileType(type);
  docRegistry.addModelFactory(new UnreadModelFactory());
  const open = new Map<DocumentRegistry.Context, OpenGraph>();
  const ours = FILE_TYPES.map(({ name }) => name);
  const viewer = new Factory(
    {
      name: VIEWER,
      modelName: "workbench-unread",
      fileTypes: [...ours, "json"],
      defaultFor: ours,
      readOnly: true,
    },
    (context) => {
      // A viewer has nothing to write, but Save All asks only the first tab of each path.
      context.save = async () => [...open.keys()].find(({ path }) => path === context.path)?.save();
      return new FileViewer(context, server, serviceManager.contents, openEditor);
    },
  );
  const editor = new Factory(
    { name: EDITOR, modelName: "base64", fileTypes: ["workbench-graph"] },
    (context) => {
      const graph = open.get(context) ?? new OpenGraph(context, server, serviceManager.contents);
      open.set(context, graph);
      context.disposed.connect(() => open.delete(context));
      return new FileEditor(graph);
    },
  );

  for (const factory of [viewer, editor]) {
    const tracker = new WidgetTracker<DocumentWidget>({
      namespace: `workbench-${factory.modelName}`,
    });
    docRegistry.addWidgetFactory(factory);
    factory.widgetCreated.connect((_, widget) => {
      widget.title.icon = docRegistry.getFileTypesForPath(widget.context.path)[0]?.icon;
      widget.context.pathChanged.connect(() => void tracker.save(widget), widget);
      void tracker.add(widget);
    });
    void restorer?.restore(tracker, {
      command: "docmanager:open",
      args: ({ context }) => ({ path: context.path, factory: factory.name }),
      name: ({ context }) => context.path,
    });
  }
}

export const files: JupyterFrontEndPlugin<void> = {
  id: "dataflow-workbench:files",
  description: "Views graph and trace files, and edits graph files, with no kernel.",
  autoStart: true,
  optional: [ILayoutRestorer],
  activate,
};
