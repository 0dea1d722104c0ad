"""An array of rows, columns and perhaps colours, as a picture."""

import base64
import struct
import zlib
from typing import NamedTuple

import numpy as np

# Each with its test, its colour, and that colour's name.
_NOT_FINITE = {"NaN": (np.isnan, (255, 0, 255), "magenta"), "infinite": (np.isinf, (0, 200, 255), "cyan")}
_PNG_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # by the number of channels
_ROUNDING = 1.001  # a mean of values in a range may end just outside it


class Picture(NamedTuple):
    """`source` is for an `img` element, and `legend` says what the colours stand for."""

    source: str
    legend: str


def picture_of(array: np.ndarray) -> Picture:
    """`array` has the axes rows, columns and channels, with one channel for grey, three for RGB or four for RGBA."""
    values = array.astype(np.float64)
    is_finite, is_grey = np.isfinite(values), array.shape[2] == 1
    low, high = _ends(values[is_finite], is_grey)
    # Halved, since the distance between two float64 values may itself be too large.
    shares = (np.where(is_finite, values, low) / 2 - low / 2) / (high / 2 - low / 2 or 1)
    pixels = np.rint(255 * shares.clip(0, 1)).astype(np.uint8)
    if not is_finite.any():
        notes = []
    elif low == high:
        notes = [f"all {low:.4g}"]
    else:
        notes = [f"{'black' if is_grey else 'dark'} {low:.4g}, {'white' if is_grey else 'bright'} {high:.4g}"]
    for name, (test, colour, colour_name) in _NOT_FINITE.items():
        if (marked := test(values).any(axis=2)).any():
            pixels = pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels
            pixels[marked] = (*colour, 255)[: pixels.shape[2]]
            notes.append(f"{colour_name}: {np.count_nonzero(marked):,} {name}")
    return Picture("data:image/png;base64," + base64.b64encode(_png(pixels)).decode(), "; ".join(notes))


def _ends(finite: np.ndarray, is_grey: bool) -> tuple[float, float]:
    """The values that are drawn darkest and brightest. Colours keep the usual ranges of images, so they stay true."""
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    if is_grey or low < 0:
        return low, high
    return 0.0, next((top for top in (1.0, 255.0) if high <= top * _ROUNDING), high)


def _png(pixels: np.ndarray) -> bytes:
    def chunk(kind: bytes, content: bytes) -> bytes:
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, _PNG_COLOUR_TYPES[channels], 0, 0, 0)
    rows = np.pad(pixels.reshape(height, -1), ((0, 0), (1, 0)))  # each begins with the number of its filter, 0
    chunks = (chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows.tobytes())), chunk(b"IEND", b""))
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)
