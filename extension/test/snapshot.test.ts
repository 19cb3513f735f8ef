import { describe, expect, it } from "vitest";

import type { Snapshot, Stored } from "../src/documents";
import { migrated, unpacked } from "../src/hosts/snapshot";

const SNAPSHOT: Snapshot = { version: 1, kind: "canvas", documents: {}, selection: ["é"] };

async function stored(snapshot: Snapshot): Promise<Stored> {
  const stream = new Blob([JSON.stringify(snapshot)]).stream();
  const bytes = await new Response(stream.pipeThrough(new CompressionStream("gzip"))).bytes();
  return { version: 1, kind: "canvas", model: null, packed: btoa(String.fromCharCode(...bytes)) };
}

describe("a snapshot", () => {
  it("goes through every migration since its version, in order", () => {
    const steps = ["two", "three"].map((name) => (old: Snapshot) => ({
      ...old,
      omitted: [...(old.omitted ?? []), name],
    }));
    expect(migrated(SNAPSHOT, steps)).toMatchObject({ version: 3, omitted: ["two", "three"] });
    expect(migrated({ ...SNAPSHOT, version: 2 }, steps).omitted).toEqual(["three"]);
  });

  it("from a later release asks for an upgrade", () => {
    expect(() => migrated({ ...SNAPSHOT, version: 99 })).toThrow(/version 99.*Upgrade/);
  });

  it("is unpacked, unless it is damaged or too large", async () => {
    const good = await stored(SNAPSHOT);
    expect(await unpacked(good)).toEqual(SNAPSHOT);
    await expect(unpacked({ ...good, packed: good.packed.slice(8) })).rejects.toThrow("damaged");
    await expect(unpacked(good, 10)).rejects.toThrow("unpacks to over");
  });
});
