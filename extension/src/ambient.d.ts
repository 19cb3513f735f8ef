/** The text of styles/index.css, filled in by build.mjs. */
declare const STYLE_SHEET: string;

declare module "plotly.js-basic-dist-min" {
  import * as Plotly from "plotly.js";
  export default Plotly;
}
