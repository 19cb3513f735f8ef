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

    _label: str
    _type: str
    _number: int

    def __new__(cls, name: str, label: str = "", type: str = "", number: int = 0) -> Self:
        self = super().__new__(cls, name)
        self._label, self._type, self._number = label or name, type, number
        return self

    @property
    def type(self) -> str:
        """It is "CPU" or "GPU" if the file says so, and otherwise empty."""
        return self._type

    @property
    def number(self) -> int:
        return self._number

    @property
    def task(self) -> int | None:
        return None

    @property
    def short_name(self) -> str:
        return self._label

    @property
    def label(self) -> str:
        return self._label
