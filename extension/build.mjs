// Writes the views, their loader and the bundled libraries' licences into the Python package, and
// builds the JupyterLab extension.
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";

import { build } from "esbuild";

import { buildLabExtension } from "./build-lab.mjs";

const root = import.meta.dirname;
const outdir = join(root, "../workbench/static");
const common = { absWorkingDir: root, bundle: true, minify: true, format: "esm", target: "es2022" };

/** The folders of the npm packages that contributed to a bundle. */
function bundledPackages(inputs) {
  const folders = Object.keys(inputs).map(
    (path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0],
  );
  return [...new Set(folders.filter(Boolean))].sort();
}

async function notice(folder) {
  const read = (file) => readFile(join(root, folder, file), "utf8");
  const { name, version, license } = JSON.parse(await read("package.json"));
  const file = (await readdir(join(root, folder))).find((entry) => /^licen[cs]e/i.test(entry));
  const text = file ? await read(file) : `Distributed under the ${license} licence.`;
  return `${name} ${version} (${license})\n\n${text.trim()}\n`;
}

await mkdir(outdir, { recursive: true });

// The style sheet travels inside the script, so that a host has one file to deliver.
const styles = await build({ ...common, entryPoints: ["src/styles/index.css"], write: false });
const define = {
  STYLE_SHEET: JSON.stringify(styles.outputFiles[0].text),
  "process.env.NODE_ENV": '"production"',
};
const entryPoints = {
  views: "src/hosts/widget.tsx",
  loader: "src/hosts/loader.ts",
  page: "src/hosts/page.tsx",
};
const withViews = { ...common, define, metafile: true };
const [forPython, forLab] = await Promise.all([
  build({ ...withViews, entryPoints, outdir }),
  build({ ...withViews, entryPoints: ["src/hosts/lab.ts"], write: false }),
]);

const folders = bundledPackages({ ...forPython.metafile.inputs, ...forLab.metafile.inputs });
const licences = (await Promise.all(folders.map(notice))).join(`\n${"-".repeat(78)}\n\n`);
await writeFile(join(outdir, "THIRD-PARTY-LICENSES.txt"), licences);
await buildLabExtension(forLab.outputFiles[0].contents, licences);
