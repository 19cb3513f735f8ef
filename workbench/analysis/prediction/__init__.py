"""What would happen if: a step simulated from measured costs, on other devices or absent ones.

model, result                      `Session.predict`, and the trace that it gives
matching                           which measured steps a prediction can be set against
schedule, simulation               a step as threads of jobs, and when each would run
prices                             what a job costs, which comes from the next three rows
op_times, trial_runs               this step's ops, measured here
machine                            the executor's overheads and copies, measured here
gpus, kernels                      a card that is not here, estimated from its figures

suggest, suggestion                `Session.suggest_placement`, and its answer
search, cut                        the two ways in which it finds placements to simulate
sweep, curves, resizing            `wb.sweep`, its answer, and a graph at another size
"""
