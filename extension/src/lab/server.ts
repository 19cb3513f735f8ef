/** The client of `workbench/jupyter/server/`. A failure is an Error whose message is for the user. */
import { URLExt } from "@jupyterlab/coreutils";
import { ServerConnection } from "@jupyterlab/services";

import type { EditorAnswer, ViewedFile } from "../documents";
import type { EditorCommand } from "../editor/protocol";
import type { EditorDocuments } from "../hosts/file";

const ABSENT =
  "This Jupyter server lacks the workbench's server extension. Install dataflow-workbench " +
  "where the server runs, and start it again.";

export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

export class Server {
  constructor(private readonly settings: ServerConnection.ISettings) {}

  view(path: string) {
    return this.request<ViewedFile>("GET", `files/${URLExt.encodeParts(path)}`);
  }

  copyGraph(path: string) {
    return this.request<{ path: string }>("POST", `copies/${URLExt.encodeParts(path)}`);
  }

  convert(path: string, content: string) {
    return this.request<object>("POST", `conversions/${URLExt.encodeParts(path)}`, { content });
  }

  copyLessons() {
    return this.request<{ paths: [string, ...string[]] }>("POST", "lessons");
  }

  openEditor(path: string, content: string) {
    type Opened = { key: string; documents: EditorDocuments };
    return this.request<Opened>("POST", "editors", { path, content });
  }

  command(key: string, command: EditorCommand) {
    return this.request<EditorAnswer>("POST", `editors/${key}`, { command });
  }

  closeEditor(key: string) {
    return this.request<object>("DELETE", `editors/${key}`);
  }

  private async request<T>(method: string, route: string, body?: object): Promise<T> {
    const url = URLExt.join(this.settings.baseUrl, "workbench/api", route);
    const init = { method, body: body && JSON.stringify(body) };
    const response = await ServerConnection.makeRequest(url, init, this.settings).catch(
      (cause: unknown) => {
        throw new Error("The Jupyter server does not answer. Check that it runs.", { cause });
      },
    );
    if (response.ok) return (await response.json()) as T;
    const { message } = (await response.json().catch(() => ({}))) as { message?: string };
    const otherwise = response.status === 404 ? ABSENT : `The server answered ${response.status}.`;
    throw new Refusal(message ?? otherwise, response.status);
  }
}
