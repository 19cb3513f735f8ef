/** What the JupyterLab extension loads of the views. See `lab/views.ts`. */
export { mountSaved } from "./saved";
export { mountFile, mountFileEditor } from "./file";
export { mountStatus } from "./status";
