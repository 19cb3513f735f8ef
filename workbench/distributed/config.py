"""What a TensorFlow client's ConfigProto means here. Its other fields are ignored."""

from collections import Counter
from collections.abc import Mapping

from workbench.devices.discovery import MAX_DEVICES
from workbench.distributed.backend import Backend, SessionOptions
from workbench.formats.wire.config_pb2 import ConfigProto, OptimizerOptions


def session_options(config: ConfigProto, backend: Backend) -> SessionOptions:
    optimizer, threads = config.graph_options.optimizer_options, config.intra_op_parallelism_threads
    counts = _device_counts(config)
    return SessionOptions(
        soft_placement=config.allow_soft_placement,
        optimize=optimizer.opt_level != OptimizerOptions.L0,
        jit=optimizer.global_jit_level > 0,
        cpus=counts.get("CPU", 1),
        gpus=_gpus(counts.get("GPU"), backend),
        threads=min(threads, MAX_DEVICES) if threads > 0 else None,
        share_variables=not config.isolate_session_state,
    )


def _device_counts(config: ConfigProto) -> Mapping[str, int]:
    """Given no config, TensorFlow's client makes one up that counts its own machine's devices.

    Honouring that would hide a server's GPUs from every laptop. Such a config has both counts,
    and also `pluggable_device_options`, which people do not write.
    """
    counts = config.device_count
    made_up = config.HasField("pluggable_device_options") and {"CPU", "GPU"} <= counts.keys()
    return {} if made_up else counts


def _gpus(most: int | None, backend: Backend) -> int | None:
    """The count of GPUs is a ceiling, where that of CPUs is a demand."""
    if most is None:
        return None
    present = Counter(d.task for d in backend.devices(SessionOptions()) if d.type == "GPU")
    return most if most < max(present.values(), default=0) else None
