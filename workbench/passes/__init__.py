"""Function in, Function out, each with its reasons. Read `pipeline` first: it lists the passes.

lowering                   what a pass is, what it is told, and the log that it writes
prune                      cuts the graph down to one step
variables                  turns the order of reads and writes into edges
rewrite                    the driver of small rules, which `optimize` has three passes of
place                      gives each node a device
scoped_allocator           runs many small ops as one
cluster                    gathers nodes for the JIT
partition                  cuts the edges between devices

custom_passes              `wb.register_pass`
custom_rules, patterns     `wb.register_rule`
fed_shapes                 no pass: the shapes that follow from those of a step's feeds
"""
