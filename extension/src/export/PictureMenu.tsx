/** A button that saves a view, as it is shown now, as an SVG or a PNG file. */
import { type KeyboardEvent, type RefObject, useRef, useState } from "react";

import { moveFocus } from "../controls";
import { download, pngOf, svgOf } from "./files";
import { pictureOf } from "./picture";

interface PictureMenuProps {
  /** Such as "graph". It also names the file. */
  of: string;
  /** What to draw. Controls in it are left out, as is anything marked `data-no-picture`. */
  subject: RefObject<HTMLElement | null>;
}

const FORMATS = { SVG: svgOf, PNG: pngOf };

export function PictureMenu({ of, subject }: PictureMenuProps) {
  const [open, setOpen] = useState(false);
  const [problem, setProblem] = useState<string | null>(null);
  const opener = useRef<HTMLButtonElement>(null);

  function close() {
    setOpen(false);
    opener.current?.focus();
  }

  async function save(format: keyof typeof FORMATS) {
    try {
      const file = await FORMATS[format](pictureOf(subject.current!));
      download(file, `${of}.${format.toLowerCase()}`);
      close();
    } catch (error) {
      setProblem(`The picture could not be made. ${String(error)}`);
    }
  }

  function onKeyDown(event: KeyboardEvent) {
    if (event.key === "Escape") close();
    else moveFocus(event);
  }

  return (
    <div
      className="wb-export"
      data-no-picture
      onKeyDown={onKeyDown}
      onBlur={({ currentTarget, relatedTarget }) => {
        if (!currentTarget.contains(relatedTarget)) setOpen(false);
      }}
    >
      <button
        ref={opener}
        type="button"
        className="wb-button wb-compact"
        aria-label={`Export the ${of} as a picture`}
        title={`Export the ${of} as a picture`}
        aria-haspopup="menu"
        aria-expanded={open}
        onClick={() => {
          setOpen(!open);
          setProblem(null);
        }}
      >
        <svg className="wb-icon" viewBox="0 0 16 16" aria-hidden>
          <path d="M8 3v7.5M5 7.5l3 3 3-3M3 13h10" />
        </svg>
      </button>
      {open && (
        // Safari gives a pressed button no focus, which would close the menu before the click.
        <div role="menu" onMouseDown={(event) => event.preventDefault()}>
          {(["SVG", "PNG"] as const).map((format) => (
            <button
              key={format}
              type="button"
              role="menuitem"
              autoFocus={format === "SVG"}
              onClick={() => void save(format)}
            >
              Export as {format}
            </button>
          ))}
          {problem && <p role="alert">{problem}</p>}
        </div>
      )}
    </div>
  );
}
