/** The views in a file of their own. `workbench/views/html.py` writes the page around this script. */
import { mountSaved } from "./saved";

const byId = (id: string) => document.getElementById(id)!;
const preference = matchMedia("(prefers-color-scheme: dark)");
const toggle = byId("theme");

/** The page sets the attribute that JupyterLab would, so the views need know of no other. */
function setTheme(dark: boolean) {
  document.body.dataset.jpThemeLight = String(!dark);
  toggle.setAttribute("aria-pressed", String(dark));
}

setTheme(preference.matches);
preference.addEventListener("change", ({ matches }) => setTheme(matches));
toggle.addEventListener("click", () => setTheme(document.body.dataset.jpThemeLight === "true"));
toggle.hidden = false;

const snapshot = JSON.parse(byId("snapshot").textContent) as Parameters<typeof mountSaved>[0];
byId("view").replaceChildren(); // the picture, which is there for readers that run no scripts
mountSaved(snapshot, byId("view"));
