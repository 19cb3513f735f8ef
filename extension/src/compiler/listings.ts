/** A listing's text: split for colouring, and copied. */
import type { Form } from "../documents";
import { count } from "../format";

export interface Token {
  kind: "plain" | "comment" | "string" | "keyword";
  text: string;
}

/** A group's name is its kind. On x86 comments begin with "#", which on arm64 begins a number. */
const PATTERNS: Record<Form, RegExp> = {
  graph:
    /(?<data>(?<=b64decode\(\n +)"[\w+/=]+"(?:\n +"[\w+/=]+"){2,})|(?<string>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|(?<comment>#.*)|(?<keyword>\b(?:import|as|with|pass|None|True|False)\b)/g,
  python: /(?<comment>(?:^|\s)#.*|""".*""")/gm,
  loops: /(?<comment>(?:^|\s)#.*)/gm,
  llvm: /(?<comment>;.*)/g,
  assembly: /(?<comment>(?:#\s|\/\/|;).*)/g,
  cuda: /(?<comment>\/\/.*|\/\*.*?\*\/)|(?<keyword>#\w+|\b(?:__\w+__|__syncthreads|__shfl_xor_sync|threadIdx|blockIdx|extern|template|for|if|return)\b)/g,
};

/** A packed constant is folded to one line, so that it does not bury the code around it. */
export function tokens(text: string, form: Form): Token[] {
  const found: Token[] = [];
  let end = 0;
  for (const match of text.matchAll(PATTERNS[form])) {
    const [kind] = Object.entries(match.groups!).find(([, part]) => part !== undefined)!;
    found.push({ kind: "plain", text: text.slice(end, match.index) });
    found.push(
      kind === "data"
        ? { kind: "comment", text: `… ${count(match[0].split("\n").length, "line")} of data …` }
        : { kind: kind as Token["kind"], text: match[0] },
    );
    end = match.index + match[0].length;
  }
  return [...found, { kind: "plain", text: text.slice(end) }];
}

/** Whether it worked. A page served over plain HTTP has no clipboard API, only the old command. */
export async function copyText(text: string): Promise<boolean> {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    const fill = (event: ClipboardEvent) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    const done = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    return done;
  }
}
