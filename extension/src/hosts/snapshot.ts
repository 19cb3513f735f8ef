/**
 * A snapshot: all that the views need without Python. `workbench/views/outputs.py` writes it.
 *
 * Notebooks keep snapshots for ever, so every version that was ever written must still be read.
 */
import { MAX_UNPACKED_BYTES, type Snapshot, type Stored, type Versioned } from "../documents";

/**
 * `MIGRATIONS[n - 1]` turns a snapshot of version n into one of version n + 1. Any change to a
 * document that the views cannot do without, and any rise of its own version, needs one more.
 */
const MIGRATIONS: ((old: Snapshot) => Snapshot)[] = [];

function requireKnown({ version }: Versioned, latest: number): void {
  if (!Number.isInteger(version) || version < 1) throw new Error("It has no format version.");
  if (version > latest)
    throw new Error(
      `It has format version ${version}, and this release reads up to version ${latest}. ` +
        "Upgrade dataflow-workbench.",
    );
}

/** The snapshot in today's format. */
export function migrated(snapshot: Snapshot, migrations = MIGRATIONS): Snapshot {
  requireKnown(snapshot, migrations.length + 1);
  return migrations
    .slice(snapshot.version - 1)
    .reduce((old, migrate) => ({ ...migrate(old), version: old.version + 1 }), snapshot);
}

export async function unpacked(stored: Stored, mostBytes = MAX_UNPACKED_BYTES): Promise<Snapshot> {
  requireKnown(stored, MIGRATIONS.length + 1);
  let size = 0;
  const tooLarge = new Error(`It unpacks to over ${mostBytes / 1e6} MB.`);
  const limit = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, output) {
      if ((size += chunk.length) > mostBytes) throw tooLarge;
      output.enqueue(chunk);
    },
  });
  try {
    const bytes = Uint8Array.from(atob(stored.packed), (letter) => letter.charCodeAt(0));
    const text = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return (await new Response(text.pipeThrough(limit)).json()) as Snapshot;
  } catch (cause) {
    throw size > mostBytes ? tooLarge : new Error("It is damaged. Run its cell again.", { cause });
  }
}
