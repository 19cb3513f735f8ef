"""What users call, over the packages below.

session, warm                 `Session`, and the shortcut for a step that has run before
capture                       from a NumPy function to a graph
sweep                         one step at many sizes
custom_ops, custom_devices    `register_op` and `register_device`
"""
