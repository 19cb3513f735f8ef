/** Says when a view shows something other than one would think: a highlight, or another step. */
import { Button } from "../controls";
import { useLinks } from "../linked";

export function LinkNotes() {
  const { tab, picked, stepIndex, timeline, highlight, setHighlight } = useLinks()!;
  const shown = timeline.steps[stepIndex]?.step;
  const isTimed = tab === "Timeline" || tab === "Memory";
  return (
    <>
      {isTimed && picked !== null && shown !== undefined && shown !== picked && (
        <p className="wb-link-note" role="note">
          This is step {shown}. Times and memory are kept only for the latest run&rsquo;s last
          steps.
        </p>
      )}
      {highlight && (
        <p className="wb-link-note wb-highlight-note" role="note">
          <span>
            Highlighted: <b>{highlight.label}</b>
          </span>
          <Button
            compact
            icon="close"
            label="Clear the highlight"
            onClick={() => setHighlight(null)}
          />
        </p>
      )}
    </>
  );
}
