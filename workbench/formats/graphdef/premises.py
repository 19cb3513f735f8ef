"""Moved to formats.graphdef.marks."""

from workbench.formats.graphdef.marks import premise_records as premise_records
from workbench.formats.graphdef.marks import with_premises as with_premises
