"""What a trace says: where time and memory went, what to change, and what would happen.

spans           what all the rest ask of spans: their steps, nesting, operations and bytes
summary         where the time went, as a table
critical_path   the longest chain of dependent work
memory          live bytes over time
roofline        each op's speed against what the machine can do
comparison/     two runs side by side
findings/       what is worth changing, with fixes
prediction/     a step simulated on other devices, or on absent ones
"""
