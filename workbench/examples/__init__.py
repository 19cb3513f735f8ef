"""The computations that the lessons teach, written against the public API."""
