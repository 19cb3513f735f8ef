/** The power iteration on a matrix that is typed, picked or uploaded. */
import { useContext, useMemo, useRef, useState } from "react";

import { Alert, Button, DevicePicker, Empty, useDraft } from "../controls";
import type { IterationDocument, MatrixDocument } from "../documents";
import { formatBytes } from "../format";
import { HostContext } from "../host";
import { LinePlot } from "../values/LinePlot";
import { VectorDial } from "./VectorDial";

export type IterationCommand =
  | { type: "step" | "play" | "pause" | "reset" }
  | { type: "type"; text: string }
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
  const ask: PowerIterationProps["send"] = (command, file) => {
    setRefusal(null);
    send(command, file);
  };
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
          <MatrixInput
            matrix={matrix}
            refused={problem !== null}
            send={ask}
            onRefuse={setRefusal}
          />
        ) : (
          <SavedMatrix matrix={matrix} />
        )}
        <Convergence iteration={iteration} />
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
    </div>
  );
}

interface MatrixInputProps extends Omit<PowerIterationProps, "iteration"> {
  /** The last input was refused, so even the old text is worth sending again. */
  refused: boolean;
  onRefuse: (reason: string) => void;
}

function MatrixInput({ matrix, refused, send, onRefuse }: MatrixInputProps) {
  const [draft, setDraft] = useDraft(matrix.text, matrix.revision);
  const chooser = useRef<HTMLInputElement>(null);
  const commit = () =>
    (draft !== matrix.text || (refused && draft !== "")) && send({ type: "type", text: draft });

  async function upload(file: File) {
    if (file.size <= matrix.uploadLimit) {
      send({ type: "upload", name: file.name }, await file.arrayBuffer());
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
        value={matrix.preset ?? ""}
        onChange={(event) => send({ type: "pick", name: event.target.value })}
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
        value={draft}
        onChange={(event) => setDraft(event.target.value)}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || !(event.shiftKey || event.ctrlKey || event.metaKey)) return;
          event.preventDefault();
          commit();
        }}
        onBlur={commit}
      />
      <p className="wb-muted">
        {draft === matrix.text ? matrix.description : "Shift+Enter uses this matrix."}
      </p>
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
    </div>
  );
}

function Convergence({ iteration }: { iteration: IterationDocument }) {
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
  return (
    <div className="wb-convergence" data-state={state}>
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
              <h5>Estimate</h5>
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
