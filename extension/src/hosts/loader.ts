/**
 * The only script that travels with every widget. It gets the views from the kernel, once a page.
 *
 * Each widget that is waiting for the views asks for them, and the kernel answers only the first
 * request from a page. So no widget depends on another that may have been closed meanwhile.
 */
import type { AnyWidget } from "@anywidget/types";

import type * as Views from "./widget";

interface Delivery {
  page: string;
  arrived: boolean;
  views: Promise<typeof Views>;
  resolve: (views: Promise<typeof Views>) => void;
}

/** The page's one delivery of the bundle with this content hash. */
function deliveryOf(hash: string): Delivery {
  const page = globalThis as unknown as Record<symbol, Delivery | undefined>;
  const key = Symbol.for(`dataflow-workbench/${hash}`);
  if (!page[key]) {
    let resolve!: Delivery["resolve"];
    const views = new Promise<typeof Views>((settle) => (resolve = settle));
    page[key] = {
      page: crypto.getRandomValues(new Uint32Array(2)).join("-"),
      arrived: false,
      views,
      resolve,
    };
  }
  return page[key];
}

async function importGzipped(bytes: DataView): Promise<typeof Views> {
  const source = new Blob([bytes as BlobPart])
    .stream()
    .pipeThrough(new DecompressionStream("gzip"));
  const script = new Blob([await new Response(source).arrayBuffer()], { type: "text/javascript" });
  const url = URL.createObjectURL(script);
  try {
    return (await import(url)) as typeof Views;
  } finally {
    URL.revokeObjectURL(url);
  }
}

/** Widget state that was saved may have no kernel behind it, and then this is all there is. */
function placeholder(picture: string): Node[] {
  const words = document.createElement("p");
  words.textContent = "Waiting for the kernel. If it is not running, run this cell again.";
  if (!picture) return [words];
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(picture)}`;
  image.alt = "The view as it last was";
  image.style.maxWidth = "100%";
  return [image, words];
}

export default {
  initialize({ model }) {
    const delivery = deliveryOf(model.get("_bundle_hash") as string);
    model.on("msg:custom", (message: { type?: string }, [bytes]: DataView[]) => {
      if (message.type !== "bundle" || !bytes || delivery.arrived) return;
      delivery.arrived = true;
      delivery.resolve(importGzipped(bytes));
    });
    model.send({ type: "output" }); // after a reload, the notebook's copy may be out of date
  },

  render({ model, el }) {
    const delivery = deliveryOf(model.get("_bundle_hash") as string);
    if (!delivery.arrived) {
      model.send({ type: "bundle", page: delivery.page });
      el.replaceChildren(...placeholder(model.get("_picture") as string));
    }
    const mounted = delivery.views.then(({ mount }) => mount(model, el));
    mounted.catch((error) => (el.textContent = `The views failed to load: ${String(error)}`));
    return () => void mounted.then((unmount) => unmount());
  },
} satisfies AnyWidget;
