/** The JupyterLab extension. It runs unchanged in Notebook 7. */
import type { JupyterFrontEndPlugin } from "@jupyterlab/application";

import { files } from "./files";
import { launcher } from "./launcher";
import { outputs } from "./outputs";
import { status } from "./status";

const plugins: JupyterFrontEndPlugin<unknown>[] = [outputs, files, launcher, status];

export default plugins;
