/** The power iteration on a matrix that is typed, picked or uploaded. */
import { type KeyboardEvent, useContext, useMemo, useRef, useState } from "react";

import { Alert, Button, DevicePicker, Empty } from "../controls";
import type { IterationDocument, MatrixDocument } from "../documents";
import { formatBytes } from "../format";
import { HostContext } from "../host";
import { LinePlot } from "../values/LinePlot";
import { type Form, type FormState, useForm } from "./useForm";
import { VectorDial } from "./VectorDial";

export type IterationCommand =
  | { type: "step" | "play" | "pause" | "reset" }
  | { type: "type"; form: Partial<Form> }
  | { type: "pick" | "upload"; name: string }
  | { type: "place"; device: string };

export interface PowerIterationProps {
  matrix: MatrixDocument;
  iteration: IterationDocument;
  send: (command: IterationCommand, file?: ArrayBuffer) => void;
}

export function PowerIteration({ matrix, iteration, send }: PowerIterationProps) {
  const { state, problem } = iteration;
  const [refusal, setRefusal] = useState<string | null>(null);
  const { live } = useContext(HostContext);
  const playing = state === "playing";
  const form = useForm(matrix);
  const commit = () => {
    if (Object.keys(form.typed).length === 0) return;
    setRefusal(null);
    send({ type: "type", form: form.typed });
  };
  const ask: PowerIterationProps["send"] = (command, file) => {
    setRefusal(null);
    commit(); // A command is about what the boxes show.
    send(command, file);
  };
  const refused = iteration.refused === true || refusal !== null;
  const old = form.isChanged ? "your change" : refused ? "the input that was refused" : null;
  return (
    <>
      {live && (
        <div className="wb-toolbar" role="group" aria-label="Iteration controls">
          <Button
            icon="step"
            label="Step"
            disabled={playing}
            onClick={() => ask({ type: "step" })}
          />
          <Button
            primary
            icon={playing ? "pause" : "play"}
            label={playing ? "Pause" : "Play"}
            onClick={() => ask({ type: playing ? "pause" : "play" })}
          />
          <Button icon="reset" label="Reset" onClick={() => ask({ type: "reset" })} />
          <span className="wb-status" />
          <DevicePicker
            devices={matrix.devices}
            current={matrix.device}
            onPick={(device) => ask({ type: "place", device })}
          />
        </div>
      )}
      <div className="wb-eigen">
        {live ? (
          <MatrixInput {...{ matrix, form, commit }} send={ask} onRefuse={setRefusal} />
        ) : (
          <SavedMatrix matrix={matrix} />
        )}
        <Convergence iteration={iteration} old={old} />
      </div>
      {(refusal ?? problem) && <Alert>{refusal ?? problem}</Alert>}
    </>
  );
}

function SavedMatrix({ matrix }: { matrix: MatrixDocument }) {
  return (
    <div className="wb-matrix">
      <h5>Matrix</h5>
      {matrix.text && (
        <textarea className="wb-code" aria-label="Matrix" readOnly wrap="off" value={matrix.text} />
      )}
      <p className="wb-muted">{matrix.description}</p>
      {matrix.note && <p className="wb-matrix-note">{matrix.note}</p>}
    </div>
  );
}

interface MatrixInputProps extends Omit<PowerIterationProps, "iteration"> {
  form: FormState;
  commit: () => void;
  onRefuse: (reason: string) => void;
}

function MatrixInput({ matrix, form, commit, send, onRefuse }: MatrixInputProps) {
  const chooser = useRef<HTMLInputElement>(null);
  const isTyping = form.shown.text !== matrix.text;
  const replace: typeof send = (command, file) => {
    send(command, file);
    form.dropText();
  };
  const limit = (field: keyof Form) => ({
    spellCheck: false,
    value: form.shown[field],
    onChange: (event: { target: HTMLInputElement }) => form.type(field, event.target.value),
    onKeyDown: (event: KeyboardEvent) => event.key === "Enter" && commit(),
    onBlur: commit,
  });

  async function upload(file: File) {
    if (file.size <= matrix.uploadLimit) {
      replace({ type: "upload", name: file.name }, await file.arrayBuffer());
    } else {
      onRefuse(
        `${file.name} is over the upload limit of ${formatBytes(matrix.uploadLimit)}. ` +
          "Put it beside the notebook, and call PowerIterationWidget with its path.",
      );
    }
  }

  return (
    <div className="wb-matrix">
      <h5>Matrix</h5>
      <select
        aria-label="Example matrix"
        value={isTyping ? "" : (matrix.preset ?? "")}
        onChange={(event) => replace({ type: "pick", name: event.target.value })}
      >
        <option value="" disabled>
          Pick an example…
        </option>
        {matrix.presets.map((name) => (
          <option key={name}>{name}</option>
        ))}
      </select>
      <textarea
        className="wb-code"
        aria-label="Matrix, one row on each line"
        placeholder="Type a matrix, one row on each line"
        spellCheck={false}
        wrap="off"
        value={form.shown.text}
        onChange={(event) => form.type("text", event.target.value)}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || !(event.shiftKey || event.ctrlKey || event.metaKey)) return;
          event.preventDefault();
          commit();
        }}
        onBlur={commit}
      />
      <p className="wb-muted">{isTyping ? "Shift+Enter uses this matrix." : matrix.description}</p>
      {matrix.note && !isTyping && <p className="wb-matrix-note">{matrix.note}</p>}
      <Button
        icon="upload"
        label="Upload .mtx, .csv or .npy"
        onClick={() => chooser.current?.click()}
      />
      <input
        ref={chooser}
        type="file"
        hidden
        onChange={({ target }) => {
          const file = target.files?.[0];
          if (file) void upload(file);
          target.value = ""; // so that choosing the same file again is a change
        }}
      />
      <div className="wb-limits">
        <label title="It has converged once the relative residual is this small">
          tol
          <input placeholder={matrix.usualTol} {...limit("tol")} />
        </label>
        <label title="It gives up after this many steps">
          max_steps
          <input {...limit("maxSteps")} />
        </label>
      </div>
    </div>
  );
}

interface ConvergenceProps {
  iteration: IterationDocument;
  /** What these results are from before, if they are not of the boxes' contents. */
  old: string | null;
}

function Convergence({ iteration, old }: ConvergenceProps) {
  const { state, verdict, steps, eigenvalues, residuals, estimate, trail } = iteration;
  const lines = useMemo(
    () => ({
      estimate: [{ name: "estimate", points: eigenvalues }],
      residual: [{ name: "residual", points: residuals }],
    }),
    [eigenvalues, residuals],
  );
  const { live } = useContext(HostContext);
  const failed = state === "failed";
  const isOld = old !== null && steps.length > 0;
  return (
    <div className="wb-convergence" data-state={isOld ? "old" : state}>
      {isOld && (
        <p className="wb-outdated" role="status">
          These results are old: they are from before {old}.
        </p>
      )}
      <dl className="wb-readings">
        <div>
          <dt>{state === "converged" || failed ? "Eigenvalue" : "Estimate so far"}</dt>
          <dd className="wb-eigenvalue">{failed ? "not found" : estimate || "–"}</dd>
        </div>
        <div>
          <dt>Residual</dt>
          <dd>{residuals.at(-1)?.toExponential(1) ?? "–"}</dd>
        </div>
        <div>
          <dt>Steps</dt>
          <dd>{steps.at(-1) ?? 0}</dd>
        </div>
      </dl>
      <p className="wb-verdict" role="status">
        {verdict}
      </p>
      <div className="wb-figures">
        {steps.length === 0 ? (
          <Empty>
            {live
              ? "Press Step to multiply once, or Play to go on until the vector settles."
              : "No step was taken."}
          </Empty>
        ) : (
          <>
            <figure>
              <h5>{iteration.isComplex ? "Estimate, real part" : "Estimate"}</h5>
              <LinePlot
                label="Estimate of the eigenvalue by step"
                steps={steps}
                series={lines.estimate}
              />
            </figure>
            <figure>
              <h5>Residual</h5>
              <LinePlot
                logarithmic
                label="Residual by step"
                steps={steps}
                series={lines.residual}
              />
            </figure>
          </>
        )}
        {trail && (
          <figure className="wb-dial-figure">
            <h5>Vector</h5>
            <VectorDial trail={trail} />
          </figure>
        )}
      </div>
    </div>
  );
}
