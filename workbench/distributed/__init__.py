"""Sessions in other processes. A remote step goes down the first seven rows.

client, mirror           `wb.Session`'s executor, which keeps the server's graph up to date
connection               its calls, over gRPC
server, access, limits   the port, who may call it, and with how much
master, own_service      TensorFlow's RPCs, and ours, which `rpc` serves
sessions, partial_run    what the master keeps for each client
backend                  what runs the steps: the master's own process, or
tasks/                   the workers of a Dask cluster

protocol                 our own client's messages
tensorflow_messages      a TensorFlow client's graph, options, feeds and traces
cluster                  `wb.Cluster`: a server and its tasks
local_dask, dask_host    the Dask cluster that it starts, with `dask_patches`
"""
