"""The devices: CPUs on NumPy, real GPUs on CuPy, and the emulated GPU.

device                        the calls that the runtime makes, and the CPU
emulated, cuda                the two GPUs. Read the emulated one first: it is all Python.
discovery, ceilings           what this machine has, and how fast it is
handover                      arrays that stay on a GPU between steps
threads, interrupts, heap     what a step needs of the process
"""
