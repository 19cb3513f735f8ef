/** The side panel, which follows the current notebook. */
import { ILayoutRestorer, type JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { INotebookTracker } from "@jupyterlab/notebook";

import { panelIcon } from "./icons";
import { StatusPanel } from "./StatusPanel";

const SHOW = "workbench:show-sessions";

export const status: JupyterFrontEndPlugin<void> = {
  id: "dataflow-workbench:status",
  description: "Shows the current kernel's sessions, devices and memory.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ICommandPalette, ILayoutRestorer],
  activate(
    app,
    notebooks: INotebookTracker,
    palette: ICommandPalette | null,
    restorer: ILayoutRestorer | null,
  ) {
    const panel = new StatusPanel();
    panel.id = "workbench-sessions";
    panel.title.icon = panelIcon;
    panel.title.caption = "Workbench Sessions";
    const follow = () => panel.follow(notebooks.currentWidget?.sessionContext ?? null);
    notebooks.currentChanged.connect(follow, panel);
    follow();
    app.shell.add(panel, "right", { rank: 900 });
    restorer?.add(panel, panel.id);

    app.commands.addCommand(SHOW, {
      label: "Show Workbench Sessions",
      execute: () => app.shell.activateById(panel.id),
    });
    palette?.addItem({ command: SHOW, category: "Workbench" });
  },
};
