"""GPUs that are not here: a few figures for each, and the roofline estimate that they give."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from numbers import Real
from typing import Any, Self

from workbench.errors import InvalidArgumentError
from workbench.ir.dtypes import DType, is_complex, is_float, is_inexact
from workbench.ops.costs import Cost
from workbench.trace.devices import AbsentDevice

_MAY_BE_ZERO = ("launch_us", "latency_us")
_RANGE = 1e-6, 1e6  # wide enough for any card, and it catches a figure given in bytes or FLOP/s


@dataclass(frozen=True, kw_only=True)
class GpuSpec:
    """A GPU's figures as its data sheet has them, for `gpu=` of `Session.predict`.

    >>> card = wb.GpuSpec(name="mine", float32_tflops=10, memory_gb_s=400, link_gb_s=16)
    >>> card.float64_tflops, card.launch_us
    (None, 10)
    """

    name: str = "custom GPU"
    float32_tflops: float
    memory_gb_s: float
    link_gb_s: float
    """Between the host and the card, one way."""
    float64_tflops: float | None = None
    """None stands for a thirty-second of float32's, as on most cards made for graphics."""
    float16_tflops: float | None = None
    """None stands for float32's."""
    memory_gb: float | None = None
    efficiency: float = 0.75
    """The share of each rate that kernels and copies reach."""
    launch_us: float = 10
    """What the host spends on queuing one kernel or copy, through Python and CuPy."""
    latency_us: float = 3
    """What the card spends on one kernel or copy, however small."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise InvalidArgumentError(f"A GPU's name is a string, not {self.name!r}.")
        for field in fields(self)[1:]:
            value, (least, most) = getattr(self, field.name), _RANGE
            least = 0 if field.name in _MAY_BE_ZERO else least
            most = 1 if field.name == "efficiency" else most
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if not (least <= value <= most if is_number else value is field.default):
                raise InvalidArgumentError(
                    f"A GPU's {field.name} must be a number from {least:g} to {most:g}, "
                    f"not {value!r}. Give it in the unit that its name has."
                )

    def _tflops(self, dtype: DType) -> float:
        width = dtype.itemsize // 2 if is_complex(dtype) else dtype.itemsize
        if is_inexact(dtype) and width == 8:
            return self.float64_tflops or self.float32_tflops / 32
        is_half = is_float(dtype) and width == 2
        return (is_half and self.float16_tflops) or self.float32_tflops


_RATES = ("float32_tflops", "float64_tflops", "float16_tflops")
_COLUMNS = (*_RATES, "memory_gb_s", "memory_gb", "link_gb_s")
_DATA_SHEETS = {
    "T4": (8.1, 0.25, 65, 320, 16, 16),
    "A100": (19.5, 19.5, 312, 1555, 40, 32),  # SXM, 40 GB
    "H100": (67, 67, 989, 3350, 80, 64),  # SXM
}
GPUS = {
    name: GpuSpec(name=name, **dict(zip(_COLUMNS, figures, strict=True)))
    for name, figures in _DATA_SHEETS.items()
}
"""Rates for float16 and float64 are the tensor cores', where a card has them for that type. Only
a matrix product has enough arithmetic for its rate to matter, and cuBLAS runs that on them."""


def as_gpu(gpu: Any) -> GpuSpec:
    """
    >>> as_gpu("NVIDIA h100").name
    'H100'
    """
    if isinstance(gpu, GpuSpec):
        return gpu
    required = [field.name for field in fields(GpuSpec) if field.default is MISSING]
    if isinstance(gpu, Mapping):
        known = [field.name for field in fields(GpuSpec)]
        problems = [f"have no {key!r}" for key in gpu if key not in known]
        problems += [f"need {key!r}" for key in required if key not in gpu]
        if problems:
            raise InvalidArgumentError(
                f"A GPU's figures {problems[0]}. They are: {', '.join(known)}."
            )
        return GpuSpec(**gpu)
    words = gpu.upper().split() if isinstance(gpu, str) else []
    if (name := " ".join(word for word in words if word not in ("NVIDIA", "TESLA"))) in GPUS:
        return GPUS[name]
    raise InvalidArgumentError(
        f"There are no figures for gpu={gpu!r}. Name one of {', '.join(GPUS)}, or give your own: "
        f"gpu=wb.GpuSpec({', '.join(f'{key}=...' for key in required)})."
    )


def kernel_ns(gpu: GpuSpec, cost: Cost, dtype: DType) -> float:
    """The roofline: a kernel takes as long as its arithmetic or its bytes, whichever is slower."""
    ideal = max(cost.flops / (gpu._tflops(dtype) * 1e3), cost.nbytes / gpu.memory_gb_s)
    return gpu.latency_us * 1e3 + ideal / gpu.efficiency


def transfer_ns(gpu: GpuSpec, nbytes: int) -> float:
    return gpu.latency_us * 1e3 + nbytes / (gpu.link_gb_s * gpu.efficiency)


def assumptions(gpu: GpuSpec, dtypes: set[DType]) -> list[str]:
    floats = sorted({dtype for dtype in dtypes if is_inexact(dtype)}, key=str)
    rates = ", ".join(f"{gpu._tflops(dtype):g} TFLOP/s in {dtype}" for dtype in floats)
    return [
        f"Nothing ran on the {gpu.name}. Each op is taken as one kernel, bound by "
        f"{rates or f'{gpu.float32_tflops:g} TFLOP/s'} or by {gpu.memory_gb_s:g} GB/s of memory, "
        "whichever is slower.",
        f"Copies to and from the {gpu.name} cross a link of {gpu.link_gb_s:g} GB/s, and pass "
        "through pinned memory at this machine's measured speed.",
        f"Kernels and copies reach {gpu.efficiency:.0%} of those rates. Each costs the host "
        f"{gpu.launch_us:g} µs to launch, and the {gpu.name} {gpu.latency_us:g} µs more.",
    ]


class AbsentGpu(AbsentDevice):
    spec: GpuSpec

    @classmethod
    def named(cls, name: str, gpu: GpuSpec) -> Self:
        self = cls(name, gpu.name)
        self.spec = gpu
        return self
