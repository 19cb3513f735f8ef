"""The files that the workbench reads and writes: standard formats only."""
