/** An opened file, in a tab of its own: to look at, or to edit. */
import { useState } from "react";

import { Alert, Button, Empty } from "../controls";
import type { EditorDocument, GraphDocument, PaletteDocument, ViewedFile } from "../documents";
import { GraphEditor } from "../editor/GraphEditor";
import type { EditorCommand } from "../editor/protocol";
import { Frame } from "../Frame";
import { HostContext } from "../host";
import type { Selecting } from "../selection";
import { mounter } from "./mounted";
import { VIEWS } from "./views";

export interface FileProps {
  file?: ViewedFile;
  problem?: string;
  onEdit: () => void;
}

const NO_PYTHON = { live: false };
const ignore = () => undefined;

function File({ file, problem, onEdit }: FileProps) {
  const [selection, onSelect] = useState<string[]>([]);
  const documents = file?.snapshot.documents ?? {};
  const selecting = { selection, onSelect, send: ignore };
  return (
    <HostContext value={NO_PYTHON}>
      <Frame view="file" documents={Object.values(documents)}>
        {problem && <Alert>{problem}</Alert>}
        {!file && !problem && <Empty>Reading the file…</Empty>}
        {file && <Heading file={file} onEdit={onEdit} />}
        {file?.snapshot.kind === "trace" && <VIEWS.trace {...documents} {...selecting} />}
        {file?.snapshot.kind === "canvas" && (
          <GraphEditor graph={documents.graph!} {...selecting} />
        )}
      </Frame>
    </HostContext>
  );
}

function Heading({ file, onEdit }: { file: ViewedFile; onEdit: () => void }) {
  const { summary, editing, snapshot } = file;
  return (
    <header className="wb-file-heading">
      <b>{summary}</b>
      <span className="wb-muted">{[...(snapshot.omitted ?? []), editing?.why].join(" ")}</span>
      {editing?.how === "in place" && <Button label="Edit" primary onClick={onEdit} />}
      {editing?.how === "as a copy" && <Button label="Edit a copy" onClick={onEdit} />}
    </header>
  );
}

export interface EditorDocuments {
  graph: GraphDocument;
  editor: EditorDocument;
  palette?: PaletteDocument;
}

export interface FileEditorProps extends Selecting {
  documents?: EditorDocuments;
  problem?: string;
  send: (command: EditorCommand) => void;
}

function FileEditor({ documents, problem, selection, onSelect, send }: FileEditorProps) {
  return (
    <Frame view="file-editor" documents={documents ? [documents.graph, documents.editor] : []}>
      {problem && <Alert>{problem}</Alert>}
      {!documents && !problem && <Empty>Reading the file…</Empty>}
      {documents && <GraphEditor {...documents} {...{ selection, onSelect, send }} />}
    </Frame>
  );
}

export const mountFile = mounter(File);
export const mountFileEditor = mounter(FileEditor);
