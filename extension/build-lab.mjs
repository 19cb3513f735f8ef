// Writes the prebuilt JupyterLab extension into prefix/, which the wheel installs as it is.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cp, mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execPath } from "node:process";

import { build } from "esbuild";

const root = import.meta.dirname;
const modules = join(root, "node_modules");
const { name, version, description } = JSON.parse(await readFile(join(root, "package.json")));
const destination = join(root, "prefix/share/jupyter/labextensions", name);

/**
 * JupyterLab would lend its own React, which is older than ours. So only the plugins go through
 * its builder, and `views`, a finished module, lies beside them until one is needed.
 */
export async function buildLabExtension(views, licences) {
  // The builder empties its output first, which would break a JupyterLab that is running.
  const draft = await mkdtemp(join(modules, ".lab-"));
  const output = join(draft, "output");
  try {
    const { metafile } = await build({
      absWorkingDir: root,
      entryPoints: ["src/lab/index.ts"],
      outfile: join(draft, "index.js"),
      bundle: true,
      format: "esm",
      target: "es2022",
      packages: "external",
      loader: { ".css": "text" },
      metafile: true,
      define: { VIEWS_HASH: JSON.stringify(createHash("sha256").update(views).digest("hex")) },
    });
    const imports = Object.values(metafile.outputs).flatMap((file) => file.imports);
    const foreign = imports.find(({ path }) => !/^@(jupyterlab|lumino)\//.test(path));
    if (foreign) throw new Error(`A plugin imports ${foreign.path}. Reach it through loadViews().`);

    const jupyterlab = { extension: true, outputDir: "output" };
    const manifest = { name, version, description, main: "index.js", jupyterlab };
    await writeFile(join(draft, "package.json"), JSON.stringify(manifest));
    const builder = join(modules, "@jupyter/builder/lib/build-labextension.js");
    const core = join(modules, "@jupyterlab/core-meta/core.package.json");
    execFileSync(execPath, [builder, `--core-package-file=${core}`, draft], { stdio: "pipe" });
    await writeFile(join(output, "static/views.js"), views);
    await writeFile(join(output, "THIRD-PARTY-LICENSES.txt"), licences);
    const installer = { packageManager: "python", packageName: name };
    await writeFile(join(output, "install.json"), JSON.stringify(installer));
    await mirror(output, destination);
  } finally {
    await rm(draft, { recursive: true });
  }
}

async function mirror(from, to) {
  await cp(from, to, { recursive: true });
  const wanted = new Set(await readdir(from, { recursive: true }));
  for (const path of await readdir(to, { recursive: true }))
    if (!wanted.has(path)) await rm(join(to, path), { recursive: true, force: true });
}
