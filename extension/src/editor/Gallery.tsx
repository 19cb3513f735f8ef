/** What an empty canvas shows: how to begin, and graphs to begin from. */
import type { HTMLAttributes } from "react";

import type { EditorDocument } from "../documents";

interface GalleryProps {
  gallery: EditorDocument["gallery"];
  /** It covers the canvas, so it takes what is dropped there. */
  handlers: HTMLAttributes<HTMLElement>;
  onPick: (name: string) => void;
}

export function Gallery({ gallery, handlers, onPick }: GalleryProps) {
  return (
    <div className="wb-gallery" data-no-picture {...handlers}>
      <h4>Build a graph</h4>
      <p className="wb-muted">
        Drag an op from the palette, or click here and press <kbd>A</kbd>.
      </p>
      <h5>Or start from</h5>
      <div role="group" aria-label="Starting graphs">
        {gallery.map(({ name, title, description }) => (
          <button key={name} type="button" onClick={() => onPick(name)}>
            <b>{title}</b>
            <span className="wb-muted">{description}</span>
          </button>
        ))}
      </div>
    </div>
  );
}
