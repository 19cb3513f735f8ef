"""The files that the workbench reads and writes: standard formats only.

graph_files, graphdef/   graphs: telling files apart, and GraphDef to Graph and back
python_source/           a graph as the Python that builds it
traces/                  Chrome trace JSON, and TensorFlow's RunMetadata
matrices/                Matrix Market, tables, and matrices as people type them
npy                      NumPy's files, and variables' values in them
reading                  errors that name the file
protobuf, wire/          parsing a message within limits, and the schemas

Any file may be damaged, so a reader checks what a file declares before it takes that much memory.
"""
