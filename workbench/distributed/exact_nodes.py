"""Moved to distributed.mirror."""

import sys

from workbench.distributed import mirror

sys.modules[__name__] = mirror
