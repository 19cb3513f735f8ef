"""What users call: `Session`, `capture`, `sweep` and `register_op`, over the packages below."""
