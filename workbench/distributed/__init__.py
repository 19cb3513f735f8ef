"""Sessions in other processes. A remote step goes down the first seven rows.

client, mirror                   `wb.Session`'s executor, which keeps the server's graph up to date
connection, channels             its calls, over gRPC
server, access, limits, rpc      the port, who may call it, and with how much
master, own_service              TensorFlow's RPCs, and ours
sessions, partial_run            what the master keeps for each client
backend                          what it asks of whoever runs the steps, which is either
local, tasks/                    its own process, or the workers of a Dask cluster

protocol, packing, exact_nodes   our own client's messages
admission, config                a TensorFlow client's graph and options
values, step_stats               its tensors and traces
cluster, serving                 `wb.Cluster` and `workbench serve`
local_dask, _dask_host           the Dask cluster that those start
_dask_client, _dask_security     our connection to it, and its TLS
"""
