"""The largest inputs that rfcube accepts. The README lists them."""

import math
from collections.abc import Iterable

from rfcube import machine
from rfcube.errors import RfcubeError

MAX_ALPHA = 16  # 10¹⁵ to this power still fits a float
MAX_PAIRS = 10**15  # floats count exactly up to 9 × 10¹⁵
MAX_SEED = 2**53
MAX_VOCABULARY = 10**8  # for samples and fits
MAX_LAW_VOCABULARY = 10**15
MAX_WIDTH = 2**20
MAX_SAMPLE_DRAWS = 10**9  # random numbers that one synthetic sample may need
MAX_CELLS = 2 * 10**7  # that one study asks for
MAX_AXIS_LABELS = 10**6
MAX_CUBE_CELLS = 10**11  # the product of a cube's axes, empty cells too
MAX_MEASURE_CELLS = 10**15  # the same, with the axes of one measure
MAX_MEASURE_AXES = 16  # NumPy broadcasts 32 dimensions
MAX_RECORD_CHARACTERS = 10**9
MAX_WORKERS = 1024
MAX_CONTEXT = 8
MAX_GUESSES = 10**8  # k
MAX_RIDGE = 1e30
MIN_RATE, MAX_RATE = 1e-30, 1e30
MAX_BATCH = 10**7
MAX_DESCENT_STEPS = 10**15  # which have a closed form
MAX_STEPS = 10**9  # that are taken one by one
MAX_PAIRS_DRAWN = 10**11  # SGD's steps × batch
MAX_FUNCTION_BYTES = 2**31  # of the arrays that a user's function takes to every worker


def check_span(sizes: Iterable[int]) -> None:
    if (span := math.prod(sizes)) > MAX_CUBE_CELLS:
        raise RfcubeError(
            f"the cube's axes would span at least {span:.1e} cells, above the limit of "
            f"{MAX_CUBE_CELLS:.0e}; put unrelated sweeps in separate stores"
        )


def gibibytes(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB"


def check_memory(what: str, size: float) -> None:
    """Refuse bytes that this machine lacks. Linux would grant them, and kill the process later."""
    if size > (has := min(machine.memory(), machine.address_room())):
        raise RfcubeError(
            f"{what} needs at least {gibibytes(size)} of memory, "
            f"but this machine has {gibibytes(has)} for this process"
        )
