/** What the place that shows a view can do for it. */
import { createContext } from "react";

export interface Host {
  /** Python is there to carry out commands. Without it, a view can only be explored. */
  live: boolean;
  /** Adds a cell below the one that shows the view. Only a notebook with our extension can. */
  insertCell?: (source: string) => void;
}

export const HostContext = createContext<Host>({ live: true });
