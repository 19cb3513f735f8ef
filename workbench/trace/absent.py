"""A device of a prediction that the machine does not have."""

from typing import Self

from workbench.ir.device_names import DeviceInfo


class AbsentDevice(DeviceInfo):
    """Its label says so, wherever it is shown.

    >>> AbsentDevice("/device:GPU:0", "T4").label
    'GPU:0 (predicted T4)'
    """

    model: str

    def __new__(cls, name: str, model: str = "") -> Self:
        self = super().__new__(cls, name)
        self.model = model
        return self

    @property
    def label(self) -> str:
        return f"{super().label} (predicted {self.model})"
