"""Tasks on Dask: each worker of a Dask cluster runs its own devices' share of every step.

    master   backend, planning        lowers graphs, registers each task's share, and starts steps
             remote_refs, constants   where each variable lives, and which constants a task has
             membership, task         which worker is which task, and asking them
    ──────── link ──────────────────  messages and heartbeats over Dask's connections
    worker   worker, hosted           takes the master's messages; holds devices, plans and values
             exchange                 one step's tensors, to and from other workers

Dask starts the processes, knows the members and makes the connections. Its scheduler takes no part
in a step, which costs one message to each task, one back, and one for each tensor that crosses.
A task that has written variables is then told whether to keep or undo that.
Only the master's side, which starts at `backend.DaskBackend`, is meant for other packages.
"""
