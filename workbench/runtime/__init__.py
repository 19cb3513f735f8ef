"""Running steps. A call goes down the first five rows; the rest stand beside them.

session, arguments, executor       from the caller's fetches and feeds to a request
planner, plan, codegen             from a request to one Python function for each device
kernel, uploads, unfused           what those functions call
stretches, replay, one_by_one      runs of small GPU kernels, launched as one
step, copies, stop                 the threads and copies of a step on several devices

resources, state, kernel_cache     what a session keeps between steps
initial_values                     what a variable holds until it is written
journal                            undoing the writes of a step that fails
containers                         variables that sessions share
failures, exhaustion               errors that name the node, and what held the memory
spans, repeats                     how work appears in a trace
ledger, step_shapes, roofline      a traced step's memory, and its ops' speed
explanation, debugging/            `Session.explain` and `Session.debug`
capture                            from a NumPy function to a graph
"""
