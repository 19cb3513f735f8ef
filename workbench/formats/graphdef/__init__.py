"""Between a `Graph` and a GraphDef message.

    GraphDef ── portable.restore ── reader ──► Graph ── writer ── portable.adapt ──► GraphDef

A loaded node keeps its own bytes, and the writer starts from those. So nothing that the reader
did not understand is lost.

tensors, attr_values   values, to and from their messages
wiring                 a file's edges, and an order of its nodes
marks, widening        for `portable`: our own fields, and the kernels that TensorFlow lacks
"""
