"""The `Graph` that people build and edit. Steps run on an immutable `Function` made from it.

graph, store       what users see, and how its nodes may change while other threads read them
scope              what the `with` blocks around a line ask for
tensor, emit       a handle on a node's output, and how a builder adds a node
disguise           how a tensor passes for an array inside `capture`
history            undo and redo
redefinition       what every graph must do when an op, a rule or a pass is registered
"""
