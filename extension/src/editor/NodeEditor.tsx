/** The side panel's forms: a node's name, inputs, value and attrs, and a scope's name. */
import { Fragment, useContext } from "react";

import { Button, Section } from "../controls";
import type { GraphDocument, GraphNode } from "../documents";
import { nodeOf } from "../selection";
import { AttrField, TextBox } from "./fields";
import { EditingContext } from "./useEditing";
import { ValueEditor } from "./ValueEditor";

interface NodeProps {
  node: GraphNode;
  graph: GraphDocument;
}

const MAX_INPUTS = 30;

function useForm({ name }: GraphNode) {
  const form = useContext(EditingContext)?.editor.form;
  return form?.node === name ? form : null;
}

/** Where the graph cannot be edited, it only says what the node is. */
export function NodeEditor({ node, graph }: NodeProps) {
  const editing = useContext(EditingContext);
  const form = useForm(node);
  const { name, op } = node;
  const inputs = node.inputs.length > 8 ? [...node.inputs.slice(0, 8), "…"] : node.inputs;
  return (
    <>
      {editing ? (
        <h4 className="wb-name">
          <TextBox
            returns
            label="Name"
            text={name}
            onFocus={(event) => event.target.select()}
            editFor={(text) => ({ kind: "rename", node: name, name: text })}
          />
          <span title={op}>{op}</span>
        </h4>
      ) : (
        <h4 className="wb-code">
          {name} = {op}({inputs.join(", ")})
        </h4>
      )}
      <p className="wb-muted">{graph.help[op]}</p>
      {node.obstacle && <p className="wb-obstacle">{node.obstacle}</p>}
      <Inputs {...{ node, graph }} />
      {editing && form?.value && (
        <ValueEditor
          title={op === "Const" ? "Value" : "Initial value"}
          node={name}
          form={form.value}
        />
      )}
      {editing && form && form.fields.length > 0 && (
        <Section title="Attributes">
          {form.fields.map((field) => (
            <AttrField key={field.attr} node={name} field={field} />
          ))}
        </Section>
      )}
    </>
  );
}

function Inputs({ node, graph }: NodeProps) {
  const editing = useContext(EditingContext);
  const { name: target, ports = [], grows } = node;
  const controls = node.inputs.filter((input) => input.startsWith("^"));
  if (!editing || (ports.length + controls.length === 0 && node.outputs.length > 0 && !grows))
    return null;
  const { edit, ask } = editing;
  const choose = (port: number | null) => () => ask({ about: "input", target, ports: [port] });
  const disconnect = (port: number) => edit({ kind: "disconnect", target, port });
  const shown = (tensor: string) => {
    const maker = graph.nodes.find(({ name }) => name === nodeOf(tensor));
    return (!maker?.position && maker?.literal) || tensor;
  };
  return (
    <Section title="Inputs">
      {ports.slice(0, MAX_INPUTS).map(({ name, tensor }, port) => (
        <div key={port} className="wb-field wb-row">
          <span title={name}>{name}</span>
          <button
            type="button"
            className="wb-source wb-code"
            aria-label={`Input ${name}: ${tensor ?? "not connected"}`}
            data-free={tensor === null || undefined}
            aria-description="Enter picks a tensor, and Delete disconnects."
            onClick={choose(port)}
            onKeyDown={({ key }) => {
              if (tensor !== null && (key === "Delete" || key === "Backspace")) disconnect(port);
            }}
          >
            {tensor === null ? "Connect…" : shown(tensor)}
          </button>
          <Button
            compact
            icon="close"
            label={`Disconnect ${name}`}
            disabled={tensor === null}
            tabIndex={-1}
            onClick={() => disconnect(port)}
          />
        </div>
      ))}
      {ports.length > MAX_INPUTS && (
        <p className="wb-muted">and {ports.length - MAX_INPUTS} more</p>
      )}
      {controls.slice(0, MAX_INPUTS).map((input) => (
        <div key={input} className="wb-field wb-row">
          <span>after</span>
          <span className="wb-code">{input.slice(1)}</span>
          <Button
            compact
            icon="close"
            label={`Do not wait for ${input.slice(1)}`}
            onClick={() => edit({ kind: "disconnect", target, port: null, source: input.slice(1) })}
          />
        </div>
      ))}
      <p className="wb-links">
        {grows && (
          <button type="button" className="wb-link" onClick={choose(ports.length)}>
            Add an input…
          </button>
        )}
        <button type="button" className="wb-link" onClick={choose(null)}>
          Run after a node…
        </button>
      </p>
    </Section>
  );
}

/** The attrs that have no box in the form: all of them, where there is no form. */
export function OtherAttrs({ node }: { node: GraphNode }) {
  const form = useForm(node);
  const inForm = new Set([...(form?.fields ?? []).map(({ attr }) => attr), form?.value && "value"]);
  const attrs = Object.entries(node.attrs).filter(([name]) => !inForm.has(name));
  if (attrs.length === 0) return null;
  return (
    <Section title={form?.fields.length ? "Other attributes" : "Attributes"}>
      <dl className="wb-code">
        {attrs.map(([name, value]) => (
          <Fragment key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </Fragment>
        ))}
      </dl>
    </Section>
  );
}

/** The innermost scope that holds all of these, or "". */
export function sharedScope(names: string[]): string {
  const [first = [], ...others] = names.map((name) => name.split("/").slice(0, -1));
  const parted = first.findIndex((part, at) => others.some((other) => other[at] !== part));
  return first.slice(0, parted < 0 ? undefined : parted).join("/");
}

export function ScopeEditor({ nodes }: { nodes: GraphNode[] }) {
  const editing = useContext(EditingContext);
  if (!editing) return null;
  const names = nodes.map(({ name }) => name);
  const scope = sharedScope(names);
  return (
    <Section title="Scope">
      {scope ? (
        <div className="wb-name">
          <TextBox
            key={scope}
            returns
            label="Name of the scope"
            text={scope}
            onFocus={(event) => event.target.select()}
            editFor={(name) => ({ kind: "rename", node: scope, name })}
          />
          <Button label="Ungroup" onClick={() => editing.edit({ kind: "ungroup", scope })} />
        </div>
      ) : (
        <Button
          icon="group"
          label="Put them in a scope"
          onClick={() => editing.edit({ kind: "group", nodes: names })}
        />
      )}
    </Section>
  );
}
