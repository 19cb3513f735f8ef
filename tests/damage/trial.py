"""One mutant's trial: where its files go, and what counts as a fault."""

import random
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from workbench import errors


@dataclass
class Trial:
    rng: random.Random
    folder: Path
    corpus: Path | None
    passed: set = field(default_factory=set)
    """The stages that ended without an error."""

    def write(self, name, content):
        (self.folder / name).write_bytes(content)
        return self.folder / name

    def real_file(self, kind, largest):
        """Now and then, a file of the corpus. The draws are the same with no corpus."""
        wanted, share = self.rng.random() < 0.3, self.rng.random()
        found = sorted((self.corpus / kind).iterdir()) if wanted and self.corpus else []
        found = [p for p in found if p.is_file() and p.suffix not in (".npz", ".tsv")]
        found = [p for p in found if p.stat().st_size <= largest]
        return found[int(share * len(found))] if found else None

    @contextmanager
    def stage(self, name):
        """The block may end in an error of ours, but not in one that admits a fault of ours."""
        try:
            yield
        except (errors.InternalError, errors.UnknownError):
            raise
        except errors.WorkbenchError as error:
            str(error).encode()  # a notebook must be able to show it
        else:
            self.passed.add(name)
