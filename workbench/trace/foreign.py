"""The devices of traces that other programs wrote."""

from typing import Self

from workbench.ir.device_names import DeviceInfo


class ForeignDevice(DeviceInfo):
    """Its name may be any text, such as a process's, so what the name would tell is given."""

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
