"""Letting the C allocator keep a step's freed buffers for the next step."""

import numpy as np

_LARGEST_NOTICED = (32 << 20) - (1 << 16)  # just under glibc's DEFAULT_MMAP_THRESHOLD_MAX


def settle() -> None:
    """glibc gives free memory back to the system once it has twice the largest block ever freed.

    A step with three such buffers then faults in all their pages anew, which can double its time,
    until the process happens to free something larger. Freeing the largest block that counts makes
    steps quicker, and their times independent of what ran before. It is never touched, so it takes
    no memory, and other allocators ignore it.
    """
    np.empty(_LARGEST_NOTICED, np.uint8)
