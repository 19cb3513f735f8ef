"""What would happen if: a step simulated from measured costs, on other devices or absent ones.

predictor, result      `Session.predict`, and the trace that it gives
schedule, simulation   a step as threads of jobs, and when each would run
prices                 what a job costs, which comes from the next three rows
op_times, trial_runs   this step's ops, measured here
machine                the executor's overheads and copies, measured here
gpus                   a GPU that is not here, estimated from its data sheet

suggestion, search     `Session.suggest_placement`, and how it finds placements to simulate
curves, resizing       the answer of `wb.sweep`, and a graph at another size
"""
