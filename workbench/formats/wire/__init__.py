"""The protobuf schema of graph files and step stats, and the modules generated from it.

Field names and numbers are TensorFlow's. The package, `workbench.wire`, is our own, so both
schemas load in one process. After editing a .proto file, run `make wire`.
"""
