/** What the JupyterLab extension loads of the views. See `lab/views.ts`. */
export {};
