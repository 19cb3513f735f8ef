"""What a session owns and must give back: devices, threads and kernels."""

from collections.abc import Iterable

from workbench.devices.device import Device
from workbench.devices.threads import Pool
from workbench.errors import FailedPreconditionError
from workbench.runtime.kernel_cache import KERNELS
from workbench.runtime.state import SessionState


class Resources:
    """The session holds these while it is open, and so does each step that needs threads."""

    def __init__(self, devices: Iterable[Device]) -> None:
        self.devices: dict[str, Device] = {device.info: device for device in devices}
        self.pool = Pool()
        self.state = SessionState()
        self.closed = False
        KERNELS.add_hold(self.state.handle)

    def check_open(self) -> None:
        if self.closed:
            raise FailedPreconditionError("This session is closed. Make a new one.")

    def hold(self) -> None:
        KERNELS.add_hold(self.state.handle)
        if self.closed:
            self.release()
            self.check_open()

    def release(self) -> None:
        if KERNELS.remove_hold(self.state.handle):
            self.pool.close()
            for device in self.devices.values():
                device.close()

    def close(self) -> None:
        """Call it once."""
        self.closed = True
        self.release()
