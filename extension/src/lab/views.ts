/** The plugins' only way to the views, which bring their own React and load on first use. */
import type * as Views from "../hosts/lab";

/** The address of this extension's static folder, filled in by JupyterLab's builder. */
declare const __webpack_public_path__: string;
/** Filled in by build-lab.mjs. Jupyter lets a browser keep an address with a version for ever. */
declare const VIEWS_HASH: string;

export function loadViews(): Promise<typeof Views> {
  const address = `${__webpack_public_path__}views.js?v=${VIEWS_HASH}`;
  return import(/* webpackIgnore: true */ address) as Promise<typeof Views>;
}
