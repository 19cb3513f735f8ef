"""The devices: CPUs on NumPy, real GPUs on CuPy, and the emulated GPU."""
