/** The small pieces that every view is built from. */
import {
  type CSSProperties,
  type KeyboardEvent,
  type ReactNode,
  useEffect,
  useRef,
  useState,
} from "react";

import { ByTask, labelInTask } from "./devices";
import type { Device } from "./documents";

const ICONS = {
  step: "M4 3.5v9l6-4.5zM12 3.5v9",
  back: "M12 3.5v9L6 8zM4 3.5v9",
  bug: "M5 6h6v4a3 3 0 0 1-6 0zM6 6V4.5a2 2 0 0 1 4 0V6M2 9h3M11 9h3M2.5 4.5L5 6.5M13.5 4.5L11 6.5M2.5 13.5l2.7-2M13.5 13.5l-2.7-2",
  play: "M5 3v10l8-5z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  stop: "M4 4h8v8H4z",
  reset: "M3.2 6.5A5 5 0 1 1 3.5 10.2M3 3v3.5h3.5",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  fit: "M3 6V3h3M10 3h3v3M13 10v3h-3M6 13H3v-3",
  panel: "M2.5 3h11v10h-11zM10 3v10",
  close: "M4.5 4.5l7 7M11.5 4.5l-7 7",
  upload: "M8 10.5V3M5 6l3-3 3 3M3 13h10",
  palette: "M2.5 2.5h4.5v4.5h-4.5zM2.5 9h4.5v4.5h-4.5zM9 9h4.5v4.5h-4.5zM11.25 2.5v4.5M9 4.75h4.5",
  undo: "M5.5 3L2.5 6l3 3M2.5 6h7.5a3.5 3.5 0 0 1 0 7H7",
  redo: "M10.5 3l3 3-3 3M13.5 6H6a3.5 3.5 0 0 0 0 7h3",
  duplicate: "M5.5 5.5h8v8h-8zM10.5 3v-.5h-8v8H3",
  group: "M2 2.5h12v11H2zM2 5.5h12M5 9.5h1.5M9.5 9.5H11",
  remove: "M3 4.5h10M6 4.5v-2h4v2M4.5 4.5l.5 9h6l.5-9",
  tidy: "M6 2h4v3.5H6zM2 10.5h4V14H2zM10 10.5h4V14h-4zM8 5.5V8M4 10.5V8h8v2.5",
  box: "M2.5 5V2.5H5M7 2.5h2M11 2.5h2.5V5M2.5 7v2M2.5 11v2.5H5M8 8l2 6 1.2-2.8L14 10z",
};

export type Icon = keyof typeof ICONS;

/** Buttons with these icons count every click. Any other takes a double click as one. */
const REPEATING: (Icon | undefined)[] = ["step", "back", "plus", "minus", "undo", "redo"];

/** Which way each arrow key moves through a list. */
export const ARROWS: Record<string, number> = {
  ArrowRight: 1,
  ArrowDown: 1,
  ArrowLeft: -1,
  ArrowUp: -1,
};

/** For a toolbar, which is one stop for Tab: arrows move among its buttons. */
export function moveFocus(event: KeyboardEvent) {
  const by = ARROWS[event.key];
  if (!by) return;
  event.preventDefault();
  const buttons = [...event.currentTarget.querySelectorAll("button")];
  buttons[buttons.indexOf(event.target as HTMLButtonElement) + by]?.focus();
}

interface ButtonProps {
  label: string;
  icon?: Icon;
  /** Show the icon alone, and keep the label for tooltips and screen readers. */
  compact?: boolean;
  /** A tooltip that says more than the label. */
  hint?: string;
  primary?: boolean;
  pressed?: boolean;
  disabled?: boolean;
  tabIndex?: number;
  onClick: () => void;
}

/** A disabled button stays focusable, so that pressing Run does not lose the keyboard's place. */
export function Button(props: ButtonProps) {
  const { label, icon, compact, hint, primary, pressed, disabled, tabIndex, onClick } = props;
  return (
    <button
      type="button"
      className={classes("wb-button", primary && "wb-primary", compact && "wb-compact")}
      aria-label={label}
      aria-pressed={pressed}
      aria-disabled={disabled}
      data-repeats={REPEATING.includes(icon) || undefined}
      tabIndex={tabIndex}
      title={hint ?? (compact ? label : undefined)}
      onClick={disabled ? undefined : onClick}
    >
      {icon && (
        <svg className="wb-icon" viewBox="0 0 16 16" aria-hidden>
          <path d={ICONS[icon]} />
        </svg>
      )}
      {!compact && label}
    </button>
  );
}

interface SwitchProps {
  label: string;
  hint: string;
  on: boolean;
  onChange: (on: boolean) => void;
}

/** For a mode that stays on. As a button it would look like an action, and be pressed off. */
export function Switch({ label, hint, on, onChange }: SwitchProps) {
  return (
    <button
      type="button"
      role="switch"
      className="wb-button wb-switch"
      aria-checked={on}
      title={hint}
      onClick={() => onChange(!on)}
    >
      {label}
    </button>
  );
}

interface ZoomButtonsProps {
  of: string;
  onIn: () => void;
  onOut: () => void;
  onFit: () => void;
}

export function ZoomButtons({ of, onIn, onOut, onFit }: ZoomButtonsProps) {
  return (
    <div className="wb-zoom" role="toolbar" aria-label={`Zoom of ${of}`} onKeyDown={moveFocus}>
      <Button compact icon="plus" label={`Zoom in on ${of}`} onClick={onIn} />
      <Button compact icon="minus" label={`Zoom out of ${of}`} tabIndex={-1} onClick={onOut} />
      <Button compact icon="fit" label={`Fit ${of}`} tabIndex={-1} onClick={onFit} />
    </div>
  );
}

export function DeviceChip({ device, inTask }: { device: Device; inTask?: boolean }) {
  return (
    <span className="wb-chip" style={painted(device)}>
      {inTask ? labelInTask(device) : device.label}
    </span>
  );
}

interface DevicePickerProps {
  devices: Device[];
  current: string | null;
  onPick: (device: string) => void;
}

export function DevicePicker({ devices, current, onPick }: DevicePickerProps) {
  return (
    <div className="wb-devices" role="group" aria-label="Device">
      <ByTask devices={devices}>
        {(device) => (
          <button
            type="button"
            className="wb-button"
            style={painted(device)}
            aria-label={`Move to ${device.label}`}
            aria-pressed={device.name === current}
            onClick={() => onPick(device.name)}
          >
            <DeviceChip device={device} inTask />
          </button>
        )}
      </ByTask>
    </div>
  );
}

/** A titled part of a side panel. */
export function Section({ title, children }: { title: string; children: ReactNode }) {
  return (
    <section>
      <h5>{title}</h5>
      {children}
    </section>
  );
}

/** What an empty panel says: what to do next. */
export function Empty({ children }: { children: ReactNode }) {
  return <p className="wb-empty">{children}</p>;
}

export function Alert({ children }: { children: ReactNode }) {
  return (
    <div className="wb-alert" role="alert">
      {children}
    </div>
  );
}

/** Sets `--device`, the colour in which the style sheets paint an element. */
export function painted(device: Device | undefined): CSSProperties {
  return device ? ({ "--device": device.colour } as CSSProperties) : {};
}

export function classes(...names: (string | false | null | undefined)[]): string {
  return names.filter(Boolean).join(" ");
}

/** An element's size. It stays at its last value while the element is hidden or off screen. */
export function useSize<T extends HTMLElement>() {
  const ref = useRef<T>(null);
  const [size, setSize] = useState({ width: 0, height: 0 });
  useEffect(() => {
    const observer = new ResizeObserver(([entry]) => {
      const box = entry?.contentRect;
      if (box?.width) setSize({ width: box.width, height: box.height });
    });
    if (ref.current) observer.observe(ref.current);
    return () => observer.disconnect();
  }, []);
  return [ref, size] as const;
}

/**
 * Text that is being edited. It starts again from `source` when that changes, and with each new
 * `revision`, since what was typed may be another way to write the same value.
 */
export function useDraft(source: string, revision: number) {
  const [draft, setDraft] = useState({ source, revision, text: source });
  if (draft.source !== source || draft.revision !== revision)
    setDraft({ source, revision, text: source });
  return [draft.text, (text: string) => setDraft({ source, revision, text })] as const;
}
