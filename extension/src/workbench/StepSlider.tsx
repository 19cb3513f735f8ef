/** The one slider that moves the values, their plots, the memory and the timeline. */
import { type Tab, useLinks } from "../linked";

const BY_STEP: Tab[] = ["Timeline", "Values", "Memory"];

export function StepSlider() {
  const { tab, steps, picked, pickStep, stepIndex, timeline } = useLinks()!;
  if (steps.length < 2) return null;
  // Until a step is picked, a value is wanted as it is now, and a time as it usually is.
  const typical = tab === "Values" ? undefined : timeline.steps[stepIndex]?.step;
  const step = picked ?? typical ?? steps.at(-1)!;
  const isMedian = picked === null && typical !== undefined && timeline.steps.length > 3;
  const label = `step ${step}${isMedian ? " (median)" : ""}`;
  return (
    <div className="wb-step-slider" data-idle={BY_STEP.includes(tab) ? undefined : ""}>
      <span className="wb-step-label">{label}</span>
      <input
        type="range"
        aria-label="Step shown"
        aria-valuetext={label}
        max={steps.length - 1}
        value={steps.indexOf(step)}
        onChange={(event) => pickStep(steps[event.target.valueAsNumber]!)}
      />
    </div>
  );
}
