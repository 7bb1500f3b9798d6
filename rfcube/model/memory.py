"""What a fit holds, in memory or in passes. The plan and the fit itself go by the same figures."""

from rfcube.model.device import Device

PASS_PANEL = 512  # columns stored together in passes, where no other size may depend on the device
_LEAST_ROWS = 1024  # of a block
_BLOCK_SHARE = 0.8  # of the spare room; the rest is for what the allocator does not give back


def resident_floats(seen: float, words: int, width: int, device: Device, heavy: int = 0) -> float:
    """A bound on the fast route's float64 values; with `heavy` rows, in single precision."""
    threads, panel = device.threads, min(width, device.panel(width))
    factor = width * (0.6 * width + 5 * panel) + min(seen * width / 4, 16 * threads * panel**2)
    # A thread that solves a block of next words holds a few copies of it.
    block = min(device.block(width), max(words, seen)) * width
    blocks = min(threads, words / device.least_block + 3) * 5 * block
    blocks = max(blocks, 6 * threads * min(device.chunk, seen * panel))  # or draws a part of Ω
    if not heavy:
        return seen * width + factor + blocks
    return (0.55 * seen + heavy + 0.3 * width) * width + factor + blocks + 24 * max(seen, words)


def _fixed_bytes(width: int, device: Device, is_shared: bool) -> float:
    """Two triangles of order N, or three where they travel; and the threads' own arrays."""
    panel = min(width, PASS_PANEL)
    triangles = (2 + is_shared) * width * (width + panel) / 2
    return 8 * (triangles + 3 * panel * width + device.threads * (8 * device.chunk + 4 * panel**2))


def least_pass_bytes(width: int, device: Device, is_shared: bool) -> float:
    """The room that a fit in passes needs, whatever the number of contexts."""
    return _fixed_bytes(width, device, is_shared) + 8 * _LEAST_ROWS * width / _BLOCK_SHARE


def block_bytes(width: int, room: float, device: Device, is_shared: bool) -> float:
    """What one block of a fit in passes may hold."""
    return _BLOCK_SHARE * (room - _fixed_bytes(width, device, is_shared))
