"""What a step did and when, as plain data, and what can be told from that alone.

record, tracer                       what a running step notes, and who collects it
span, trace                          what people get: spans, by start time
summary, grouping, nesting           where the time went
critical_path, memory                the longest chain of work, and live bytes over time
runs, comparison, changes, noise     two runs side by side
results                              how their fetched values differ
absent, foreign                      the devices of predictions, and of other programs' traces
tables, units                        figures as people read them
"""
