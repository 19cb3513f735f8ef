"""Records the trace that lesson 9 opens, with JAX's own profiler. It needs `make peers`.

python -m benchmarks.record_jax_trace
"""

import gzip
import json
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from workbench.examples.other_tools import JAX_TRACE

BATCH_SIZES = [256] * 7 + [208]  # 2,000 rows


@jax.jit  # type: ignore[untyped-decorator]
def predict(x: Any, w1: Any, w2: Any) -> Any:
    return jax.nn.softmax(jax.numpy.tanh(x @ w1) @ w2)


def record(folder: str) -> None:
    rng = np.random.default_rng(0)
    w1, w2, *batches = (
        jax.device_put(rng.standard_normal(shape, "float32"))
        for shape in [(784, 512), (512, 10), *((rows, 784) for rows in BATCH_SIZES)]
    )
    predict(batches[0], w1, w2).block_until_ready()
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(folder, create_perfetto_trace=True, profiler_options=options):
        for number, batch in enumerate(batches, 1):
            with jax.profiler.TraceAnnotation(f"batch {number}"):
                predict(batch, w1, w2).block_until_ready()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        record(folder)
        (path,) = Path(folder).rglob("perfetto_trace.json.gz")
        content = gzip.decompress(path.read_bytes())
    JAX_TRACE.write_bytes(gzip.compress(content, mtime=0))  # a gzip header may hold a file's name
    print(f"{len(json.loads(content)['traceEvents'])} events from JAX {jax.__version__}")


if __name__ == "__main__":
    main()
