/** The ways to begin, in the launcher and the command palette. */
import type { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette, showErrorMessage } from "@jupyterlab/apputils";
import { IDefaultFileBrowser } from "@jupyterlab/filebrowser";
import { ILauncher } from "@jupyterlab/launcher";
import { UUID } from "@lumino/coreutils";

import { graphIcon, lessonsIcon } from "./icons";
import { Server } from "./server";

const CELLS = [
  "import numpy as np\n\nimport workbench as wb",
  "graph = wb.Graph()\nwb.Workbench(graph)",
];

async function newNotebook({ serviceManager }: JupyterFrontEnd, folder: string): Promise<string> {
  const { contents, kernelspecs } = serviceManager;
  await kernelspecs.ready;
  const kernels = kernelspecs.specs?.kernelspecs ?? {};
  const python = [kernels[kernelspecs.specs?.default ?? ""], ...Object.values(kernels)].find(
    (kernel) => kernel?.language === "python",
  );
  const kernelspec = python && { name: python.name, display_name: python.display_name };
  const cells = CELLS.map((source) => ({
    cell_type: "code",
    id: UUID.uuid4(),
    source,
    metadata: {},
    outputs: [],
    execution_count: null,
  }));
  const content = { nbformat: 4, nbformat_minor: 5, metadata: { kernelspec }, cells };
  const { path } = await contents.newUntitled({ path: folder, type: "notebook" });
  await contents.save(path, { type: "notebook", format: "json", content });
  return path;
}

function activate(
  app: JupyterFrontEnd,
  launcher: ILauncher | null,
  palette: ICommandPalette | null,
  browser: IDefaultFileBrowser | null,
): void {
  const server = new Server(app.serviceManager.serverSettings);
  const starts = [
    {
      command: "workbench:new-notebook",
      label: "New Workbench Notebook",
      card: "Notebook",
      caption: "A notebook with an empty canvas",
      icon: graphIcon,
      make: (folder: string) => newNotebook(app, folder),
    },
    {
      command: "workbench:open-lessons",
      label: "Open the Workbench Lessons",
      card: "Lessons",
      caption: "Copy the lessons that you lack, and open the first",
      icon: lessonsIcon,
      make: async () => (await server.copyLessons()).paths[0],
    },
  ];
  for (const [rank, { command, label, card, caption, icon, make }] of starts.entries()) {
    app.commands.addCommand(command, {
      label: ({ isLauncher }) => (isLauncher ? card : label),
      caption,
      icon: ({ isLauncher }) => (isLauncher ? icon : undefined),
      async execute({ cwd }) {
        try {
          const path = await make(typeof cwd === "string" ? cwd : (browser?.model.path ?? ""));
          return (await app.commands.execute("docmanager:open", { path })) as unknown;
        } catch (error) {
          await showErrorMessage(label, error as Error);
        }
      },
    });
    launcher?.add({
      command,
      args: { isLauncher: true },
      category: "Workbench",
      categoryRank: 10,
      rank,
    });
    palette?.addItem({ command, category: "Workbench" });
  }
}

export const launcher: JupyterFrontEndPlugin<void> = {
  id: "dataflow-workbench:launcher",
  description: "Starts a workbench notebook, or the lessons.",
  autoStart: true,
  optional: [ILauncher, ICommandPalette, IDefaultFileBrowser],
  activate,
};
