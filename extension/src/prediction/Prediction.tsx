/** The predicted timeline, above the measured one and on its scale. */
import { type ReactNode, useContext, useEffect } from "react";

import { Alert, Button, classes, Switch } from "../controls";
import type { Measured, Predicted, PredictionDocument, ProgressDocument } from "../documents";
import { count, formatTime } from "../format";
import { HostContext } from "../host";
import { Linked, useLinks } from "../linked";
import type { Selecting } from "../selection";
import { afterPlanning } from "../timeline/bars";
import { Timeline } from "../timeline/Timeline";
import type { Send } from "../workbench/commands";
import { Assumptions } from "./parts";
import { Suggestion } from "./Suggestion";
import { Sweep } from "./Sweep";

interface PredictionProps extends Selecting {
  /** Absent from outputs that were saved before there were predictions. */
  prediction?: PredictionDocument;
  progress: ProgressDocument;
  send: Send;
  /** Draws the measured timeline, showing at least this many nanoseconds. */
  children: (leastLength?: number) => ReactNode;
}

export function Prediction({
  prediction,
  progress,
  send,
  children,
  ...selecting
}: PredictionProps) {
  const { live } = useContext(HostContext);
  const links = useLinks();
  const { on, predicted, suggestion, problem } = prediction ?? {};
  const { running, revision, planned } = progress;
  const awaited = live && on && planned && !predicted && !problem;
  useEffect(() => {
    if (awaited && !running) send({ type: "prediction" });
  }, [awaited, running, revision, send]);

  const shown = links?.timeline.steps[links.stepIndex];
  const step = links && shown && afterPlanning(links.timeline, shown);
  const timeline = predicted?.timeline;
  // A run on other devices may be a hundred times as long, so each then has a scale of its own.
  const alike = timeline && !(prediction?.gpu && predicted.usesGpu);
  const length = alike ? Math.max(predicted.time, step ? step.end - step.start : 0) : undefined;
  return (
    <div className={classes("wb-predicting", timeline && "wb-paired")}>
      {prediction && ((live && planned) || predicted) && (
        <div className="wb-panel-tools">
          <p className="wb-headline" aria-live="polite">
            {predicted && <Verdict {...prediction} {...{ predicted, live }} />}
            {awaited && !running && <span className="wb-muted">Predicting…</span>}
          </p>
          {live && <Controls {...{ prediction, running, send }} />}
        </div>
      )}
      {problem && <Alert>{problem}</Alert>}
      {suggestion && <Suggestion {...{ suggestion, send }} {...selecting} />}
      {prediction && <Sweep {...{ prediction, running, send }} />}
      {predicted && (
        <section className="wb-predicted" aria-label="Predicted step">
          {timeline && (
            <Linked first="Timeline" timeline={timeline}>
              <Timeline timeline={timeline} empty="" leastLength={length} {...selecting} />
            </Linked>
          )}
          <Assumptions lines={predicted.assumptions} />
        </section>
      )}
      {predicted && step && <h5>Measured</h5>}
      {!(predicted && !step) && children(length)}
    </div>
  );
}

interface VerdictProps {
  predicted: Predicted;
  measured: Measured | null;
  gpu: string | null;
  live: boolean;
}

function Verdict({ predicted, measured, gpu, live }: VerdictProps) {
  const idle = gpu !== null && !predicted.usesGpu;
  return (
    <>
      Predicted <b>{formatTime(predicted.time)}</b>
      {gpu && !idle && ` with the ${gpu}`}
      {measured ? (
        <>
          , measured <b>{formatTime(measured.time)}</b>
          {measured.error !== null && (
            <>
              : error <b>{percentage(measured.error)}</b>
            </>
          )}
          . <span className="wb-muted">{caveat(measured, gpu)}</span>
        </>
      ) : (
        <>. {live && !gpu && <span className="wb-muted">Press Run to measure it.</span>}</>
      )}
      {idle && (
        <span className="wb-muted">
          {" "}
          No node is on the {gpu}.{live && " Move some to the GPU, or press Suggest."}
        </span>
      )}
    </>
  );
}

function percentage(share: number): string {
  const whole = Math.round(100 * share);
  return `${whole > 0 ? "+" : whole < 0 ? "−" : ""}${Math.abs(whole).toLocaleString("en")}%`;
}

function caveat({ warmSteps, emulated, error }: Measured, gpu: string | null): string {
  if (warmSteps === 0) return "That step was cold. The prediction is of a warm one.";
  if (error === null)
    return `The run used ${emulated ? "an emulated" : "another"} GPU, not the ${gpu}.`;
  const steps = warmSteps === 1 ? "One warm step" : `Median of ${count(warmSteps, "warm step")}`;
  return `${steps}${emulated ? "; the GPU is emulated" : ""}.`;
}

interface ControlsProps {
  prediction: PredictionDocument;
  running: boolean;
  send: Send;
}

function Controls({ prediction: { on, gpu, gpus, share }, running, send }: ControlsProps) {
  return (
    <>
      {share !== null && (
        <>
          <progress aria-label="Progress" value={share} />
          <Button
            compact
            icon="stop"
            label="Cancel"
            onClick={() => send({ type: "cancel_what_if" })}
          />
        </>
      )}
      <Switch
        label="Predict"
        hint="Simulate a step without running it"
        on={on}
        onChange={(on) => send({ type: "predict", on, gpu })}
      />
      <select
        aria-label="GPU to predict for"
        value={gpu ?? ""}
        onChange={({ target }) => send({ type: "predict", on: true, gpu: target.value || null })}
      >
        <option value="">on these devices</option>
        {gpus.map((name) => (
          <option key={name} value={name}>
            with the {name}
          </option>
        ))}
      </select>
      <Button
        label="Suggest"
        hint="Search for the quickest placement"
        disabled={running || share !== null}
        onClick={() => send({ type: "suggest" })}
      />
      <Button
        label="Sweep"
        hint="Plot time against size, on each device"
        disabled={running || share !== null}
        onClick={() => send({ type: "sweep" })}
      />
    </>
  );
}
