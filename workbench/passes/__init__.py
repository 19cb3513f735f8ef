"""Graph in, graph out. `pipeline` lists the passes in the order in which they run."""
