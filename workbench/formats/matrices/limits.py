"""How large a matrix may be. Each reader checks what a file declares before it allocates."""

import math

from workbench.errors import ResourceExhaustedError

MAX_ENTRIES = 100_000_000  # 800 MB of float64: a dense 10,000 × 10,000
MAX_SPARSE_ROWS = 20_000_000  # rows cost memory even when they are empty

# A table declares nothing and is read cell by cell, so its limits are lower.
MAX_TABLE_CHARACTERS = 128_000_000
MAX_TABLE_LINES = 100_000
MAX_TABLE_CELLS = 10_000_000


def check_dense_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_ENTRIES or max(shape, default=0) > MAX_ENTRIES:
        raise ResourceExhaustedError(
            f"A dense matrix of {' × '.join(f'{size:,}' for size in shape)} is over the limit of "
            f"{MAX_ENTRIES:,} entries. If most are 0, use Matrix Market's coordinate format."
        )


def check_sparse_size(shape: tuple[int, ...], entries: int) -> None:
    if max(shape) > MAX_SPARSE_ROWS or entries > MAX_ENTRIES:
        raise ResourceExhaustedError(
            f"A sparse matrix of {shape[0]:,} × {shape[1]:,} with {entries:,} entries is over the "
            f"limit of {MAX_SPARSE_ROWS:,} rows or columns and {MAX_ENTRIES:,} entries."
        )


def check_table_size(characters: int = 0, lines: int = 0, cells: int = 0) -> None:
    if characters > MAX_TABLE_CHARACTERS or lines > MAX_TABLE_LINES or cells > MAX_TABLE_CELLS:
        raise ResourceExhaustedError(
            f"The table is over the limit of {MAX_TABLE_CHARACTERS // 10**6} MB, "
            f"{MAX_TABLE_LINES:,} lines or {MAX_TABLE_CELLS:,} cells. "
            "Save a matrix this large as .npy or Matrix Market."
        )
