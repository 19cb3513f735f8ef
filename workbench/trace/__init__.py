"""What a step did and when, as plain data, and the tracer that collects it."""
