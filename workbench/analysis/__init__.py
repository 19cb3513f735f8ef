"""What a trace says: where time and memory went, what to change, and what would happen."""
