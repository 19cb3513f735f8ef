"""Moved to distributed.tasks.roster."""

from workbench.distributed.tasks.roster import Crew as Crew
