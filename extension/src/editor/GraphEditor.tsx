/** The editor without a session: canvas, palette and side panel, filling their parent. */
import { Section } from "../controls";
import { count } from "../format";
import { typeOf } from "./matching";
import { NodeEditor, OtherAttrs, ScopeEditor } from "./NodeEditor";
import { Stage, type StageProps } from "./Stage";
import { useLastingKey } from "./useEditing";

export function GraphEditor(props: StageProps) {
  const { graph } = props;
  const selected = new Set(props.selection);
  const nodes = graph.nodes.filter(({ name }) => selected.has(name));
  const [node] = nodes;
  const key = useLastingKey(node?.name, props.editor);
  return (
    <Stage fills {...props}>
      <aside className="wb-inspector" aria-label="Inspector">
        {!node ? (
          <>
            <h4>{count(graph.nodes.length, "node")}</h4>
            <p className="wb-muted">Click a node to inspect it.</p>
          </>
        ) : nodes.length > 1 ? (
          <>
            <h4>{count(nodes.length, "node")} selected</h4>
            <ScopeEditor nodes={nodes} />
          </>
        ) : (
          <>
            <NodeEditor key={key} {...{ node, graph }} />
            {!node.unfinished && node.outputs.length > 0 && (
              <Section title={node.outputs.length > 1 ? "Outputs" : "Output"}>
                {node.outputs.map((output) => (
                  <span key={output.tensor} className="wb-code">
                    {typeOf(output)}
                  </span>
                ))}
              </Section>
            )}
            {node.requested && (
              <Section title="Device">
                <span className="wb-code">{node.requested}</span>
              </Section>
            )}
            <OtherAttrs node={node} />
          </>
        )}
      </aside>
    </Stage>
  );
}
