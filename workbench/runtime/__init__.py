"""Running steps. Read `instructions` and `interpreter` first: they say what a step does.

executor, arguments       from the caller's fetches and feeds to a request, and its plan
programs, cuda_graphs     from the passes' result to each device's instructions
plan, kernel, codegen     the same with kernels bound, and written as Python
step, copies              the threads and copies of a step on several devices

resources, state          what a session keeps between steps
initial_values            what a variable holds until it is written
containers                variables that sessions share

stop, journal             ending a step early, and undoing its writes
failures, exhaustion      errors that name the node, and what held the memory
spans, repeats, ledger    what a trace shows of each instruction, and of its memory
explanation, debugging/   `Session.explain` and `Session.debug`
"""
