/** The selected nodes, by name. Views that are given the same selection are linked. */
export interface Selecting {
  selection: string[];
  onSelect: (nodes: string[]) => void;
}

/** The selection after a click on `nodes`: a modifier key adds or removes them. */
export function afterClick(
  selection: string[],
  nodes: string[],
  keys: { shiftKey: boolean; ctrlKey: boolean; metaKey: boolean },
): string[] {
  if (!(keys.shiftKey || keys.ctrlKey || keys.metaKey)) return nodes;
  return nodes.every((name) => selection.includes(name))
    ? selection.filter((name) => !nodes.includes(name))
    : [...new Set([...selection, ...nodes])];
}

/** The node that makes a tensor: "y" for both "y" and "y:1". */
export function nodeOf(tensor: string): string {
  return tensor.replace(/:\d+$/, "");
}
