"""What steps did and when, as plain data. `analysis` interprets it, and `views` draws it.

span       one bar of a timeline, and the buffers that it used
trace      the spans of some steps, with their graph
record     the clock readings that a running step notes, from which its spans are made
tracer     `DeviceTracer`, which collects the records of every session
devices    the devices of predictions, and of other programs' traces
"""
