import type { FileEditorProps } from "../hosts/file";
import type { OpenGraph } from "./OpenGraph";
import { ViewPanel, type Views } from "./ViewPanel";

/** One tab of a graph file that is being edited. */
export class FileEditor extends ViewPanel<FileEditorProps> {
  private readonly follow = this.draw.bind(this);

  constructor(private readonly graph: OpenGraph) {
    super();
    window.addEventListener("keydown", this.commitBeforeSaving, true); // ahead of JupyterLab
    this.node.addEventListener("input", ({ target }) => {
      const isBox = target instanceof HTMLInputElement && target.type === "text";
      if (isBox && inSidePanel(target)) graph.setTyping(true);
    });
    this.node.addEventListener("focusout", ({ relatedTarget }) => {
      if (!inSidePanel(relatedTarget)) graph.setTyping(false);
    });
    graph.tabs.add(this.follow);
    graph.redraw();
  }

  protected mount(views: Views) {
    return views.mountFileEditor(this.node);
  }

  override dispose(): void {
    window.removeEventListener("keydown", this.commitBeforeSaving, true);
    this.graph.tabs.delete(this.follow);
    super.dispose();
  }

  /** A box sends its text when it loses the focus, and Ctrl+S means that text too. */
  private readonly commitBeforeSaving = ({ key, ctrlKey, metaKey, target }: KeyboardEvent) => {
    const typing = target instanceof HTMLInputElement && this.node.contains(target);
    if (!typing || key !== "s" || !(ctrlKey || metaKey)) return;
    target.blur();
    target.focus();
  };
}

function inSidePanel(target: EventTarget | null): boolean {
  return target instanceof Element && target.closest(".wb-inspector") !== null;
}
