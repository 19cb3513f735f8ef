"""The intermediate representation: nodes as immutable data, and what an op is."""
