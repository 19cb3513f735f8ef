"""What the tests' tools for CUDA share: g++ (cuda_host), NVRTC and real CuPy."""

import os
import re

import pytest


def missing(reason):
    """Skip the test. With WORKBENCH_REQUIRE_COMPILERS=1, fail it instead."""
    (pytest.fail if os.environ.get("WORKBENCH_REQUIRE_COMPILERS") == "1" else pytest.skip)(reason)


def kernel_names(source):
    bounds = r"(?:__launch_bounds__\([^)]*\)\s*)?"
    return re.findall(rf'extern "C"\s+__global__\s+{bounds}void\s+{bounds}(\w+)\s*\(', source)


def joined(sources):
    """Many sources as one, since a compiler is slow to start. Each is in namespace `unit{n}`."""
    bodies = (source.replace('extern "C"', "") for source in sources)
    return "".join(f"namespace unit{n} {{\n{body}\n}}\n" for n, body in enumerate(bodies))
