/** Outputs that outlive their kernel: live while the widget lives, and otherwise its snapshot. */
import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { INotebookTracker, type NotebookPanel } from "@jupyterlab/notebook";

import { MIME_TYPE } from "../../documents";
import { NOTEBOOKS, page } from "../../hosts/notebooks";
import { Keeper } from "./keeper";
import { Output } from "./output";

const BEFORE_WIDGETS_AND_PLOTLY = -20; // the lowest rank wins

export const outputs: JupyterFrontEndPlugin<void> = {
  id: "dataflow-workbench:outputs",
  description: "Shows saved graphs, traces and Workbenches without a kernel.",
  autoStart: true,
  requires: [INotebookTracker],
  activate(app, notebooks: INotebookTracker) {
    page[NOTEBOOKS] = {
      insertCell(element, source) {
        const panel = notebooks.find(({ node }) => node.contains(element));
        const target = panel ?? notebooks.currentWidget;
        if (target) insertCell(target, element, source);
      },
    };
    // Each notebook has renderers of its own, since each has its own kernel and widgets.
    app.docRegistry.addWidgetExtension("Notebook", {
      createNew(panel: NotebookPanel) {
        const keeper = new Keeper(panel);
        const { rendermime } = panel.content;
        rendermime.addFactory(
          {
            safe: true, // a snapshot is data, and is only ever drawn as text and shapes
            mimeTypes: [MIME_TYPE],
            createRenderer: () =>
              new Output(keeper, rendermime, (element, source) =>
                insertCell(panel, element, source),
              ),
          },
          BEFORE_WIDGETS_AND_PLOTLY,
        );
        return keeper;
      },
    });
  },
};

/** Below the cell that holds `element`. If it is shown elsewhere, below the active cell. */
function insertCell({ content }: NotebookPanel, element: HTMLElement, source: string): void {
  const holder = content.widgets.findIndex(({ node }) => node.contains(element));
  const index = (holder < 0 ? content.activeCellIndex : holder) + 1;
  content.model?.sharedModel.insertCell(index, { cell_type: "code", source });
  content.activeCellIndex = index;
  content.deselectAll();
  void content.scrollToItem(index);
}
