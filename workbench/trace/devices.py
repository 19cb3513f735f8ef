"""Devices that a trace may name, though no session has them."""

from typing import Self

from workbench.ir.device_names import DeviceInfo


class AbsentDevice(DeviceInfo):
    """A device of a prediction that this machine does not have. Its label says so.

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


class ForeignDevice(DeviceInfo):
    """A device in another program's trace.

    Its name may be any text, such as a process's, so its type and number are given and not parsed.
    """

    type: str = ""
    """It is "CPU" or "GPU" if the file says so."""
    number: int = 0
    task: None = None
    label: str = ""
    short_name: str = ""

    def __new__(cls, name: str, label: str = "", type: str = "", number: int = 0) -> Self:
        self = super().__new__(cls, name)
        self.label = self.short_name = label or name
        self.type, self.number = type, number
        return self
