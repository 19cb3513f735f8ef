"""The devices: CPUs on NumPy, real GPUs on CuPy, and the emulated GPU.

device            the calls that the runtime makes, and the CPU
emulated, cuda    the two GPUs. Read the emulated one first: it is all Python.
registry          the kinds of device, and what each can do
discovery         which of them this machine has
handover          arrays that stay on a GPU between steps
threads           the threads that run programs and emulated streams
"""
