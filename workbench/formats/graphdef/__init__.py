"""Between a `Graph` and a GraphDef message.

    GraphDef ── portable.restore ── reader ──► Graph ── writer ── portable.adapt ──► GraphDef

A loaded node keeps its own bytes, and the writer starts from those. So nothing that the reader
did not understand is lost. `values` reads and writes tensors and attrs, and `marks` our own fields.
"""
