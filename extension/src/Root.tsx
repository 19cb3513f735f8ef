/**
 * A view's outermost element, which keeps the keyboard and the mouse from doing what was not meant.
 *
 * In a notebook, "x" cuts the cell and "b" inserts one. So any click in a view puts the focus in it,
 * the focus stays there when its control goes away, and keys go no further.
 */
import type { KeyboardEvent, ReactNode } from "react";

const CONTROLS = "button, [role=option], [type=checkbox], label:has([type=checkbox])";

export function Root({ view, children }: { view: string; children: ReactNode }) {
  return (
    <div className="wb-root" data-view={view} tabIndex={-1} ref={guard} onKeyDown={keepKey}>
      {children}
    </div>
  );
}

function keepKey(event: KeyboardEvent) {
  const saving = event.key === "s" && (event.ctrlKey || event.metaKey);
  if (!saving) event.stopPropagation();
}

function guard(root: HTMLElement | null) {
  if (!root) return;
  const listening = new AbortController();
  keepFocus(root, listening.signal);
  ignoreSecondClicks(root, listening.signal);
  return () => listening.abort();
}

function keepFocus(root: HTMLElement, signal: AbortSignal) {
  const takeFocus = () => root.focus({ preventScroll: true });
  const options = { signal, capture: true };
  // A plot cancels the press that would have moved the focus.
  root.addEventListener("pointerdown", () => root.matches(":focus-within") || takeFocus(), options);

  // No event says that the focused control was removed or disabled.
  let last: Element | undefined;
  const check = () => {
    const lost = last && (!last.isConnected || last.matches(":disabled"));
    if (lost && [last, document.body].includes(document.activeElement!)) takeFocus();
    else if (last !== document.activeElement) last = undefined;
  };
  root.addEventListener("focusin", ({ target }) => (last = target as Element), options);
  root.addEventListener("focusout", () => queueMicrotask(check), options);
  const observer = new MutationObserver(check);
  observer.observe(root, { subtree: true, childList: true, attributeFilter: ["disabled"] });
  signal.addEventListener("abort", () => observer.disconnect());
}

/**
 * A double click on a control is one click, unless the control is marked `data-repeats`. The second
 * would act again, or act on whatever the first one brought under the pointer.
 */
function ignoreSecondClicks(root: HTMLElement, signal: AbortSignal) {
  let first: Element | null = null;
  const listener = (event: MouseEvent) => {
    const control = (event.target as Element).closest(CONTROLS);
    if (event.detail === 1 && event.type === "mousedown") first = control;
    if (event.detail < 2 || !first || (control === first && first.matches("[data-repeats]")))
      return;
    event.preventDefault();
    event.stopPropagation();
  };
  for (const type of ["mousedown", "click", "dblclick"] as const)
    root.addEventListener(type, listener, { signal, capture: true });
}
