"""Moved to formats.npy."""

from workbench.formats.npy import load_variables as load_variables
from workbench.formats.npy import save_variables as save_variables
