/** The JupyterLab extension. It runs unchanged in Notebook 7. */
import type { JupyterFrontEndPlugin } from "@jupyterlab/application";

import { outputs } from "./outputs";

const plugins: JupyterFrontEndPlugin<unknown>[] = [outputs];

export default plugins;
