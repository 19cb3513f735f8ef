"""The files that the workbench reads and writes: standard formats only.

graph_files, graphdef/             graphs: telling files apart, and GraphDef to Graph and back
python_source/                     a graph as the Python that builds it
variables, _npy                    variables' values, in NumPy's files
traces                             opens any trace, with one of the next three rows
chrome_trace, _embedded_graph      our own, which it also writes
_foreign_trace, _trace_events      another program's Chrome trace
_run_metadata, _tensorflow_spans   TensorFlow's
matrices, _matrix_limits           opens any matrix, with `_npy` or one of the next two rows
_matrix_market, _typed_matrix      Matrix Market, and matrices as people type and programs print
_table, _names, _cells             tables as people save them

_paths, atomic                     a user's path, and saving to it whole or not at all
_reading, _memory                  errors that name the file
wire/, _proto_text, _proto_size    protobuf: the schemas, their text form, and a limit on records
"""
