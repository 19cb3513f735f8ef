"""What a TensorFlow client's ConfigProto means here. Its other fields are ignored."""

from collections import Counter

from workbench.devices.discovery import MAX_DEVICES
from workbench.distributed.backend import Backend, SessionOptions
from workbench.formats.wire.config_pb2 import ConfigProto, OptimizerOptions


def session_options(config: ConfigProto, backend: Backend) -> SessionOptions:
    optimizer, threads = config.graph_options.optimizer_options, config.intra_op_parallelism_threads
    return SessionOptions(
        soft_placement=config.allow_soft_placement,
        optimize=optimizer.opt_level != OptimizerOptions.L0,
        jit=optimizer.global_jit_level > 0,
        cpus=config.device_count.get("CPU", 1),
        gpus=_gpus(config, backend),
        threads=min(threads, MAX_DEVICES) if threads > 0 else None,
        share_variables=not config.isolate_session_state,
    )


def _gpus(config: ConfigProto, backend: Backend) -> int | None:
    """The count of GPUs is a ceiling, where that of CPUs is a demand."""
    if "GPU" not in config.device_count:
        return None
    present = Counter(d.task for d in backend.devices(SessionOptions()) if d.type == "GPU")
    most = config.device_count["GPU"]
    return most if most < max(present.values(), default=0) else None
