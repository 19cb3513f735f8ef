"""Graph in, graph out. `pipeline` lists the passes in order, and each has a module of its own.

The other modules serve them:

lowering                   the request, and the record of what each pass decided
rewrite                    the driver behind fold, simplify and merge
patterns, custom_rules     the rules that users register
variables, colocation      the plain form of variables, and which nodes must share a device
residence                  feeds and fetches that stay on a GPU
buffers                    when each tensor of a device's nodes can be dropped or written over
walks                      ancestors, readers and dependency order
"""
