"""Moved to distributed.protocol."""

from workbench.distributed.protocol import read_array as read_array
from workbench.distributed.protocol import unpack as unpack
from workbench.distributed.protocol import write_array as write_array
