"""Arrays made small enough for a page. `templates/packing.js` reads them."""

import base64
import json
import zlib
from typing import Any

import numpy as np

_LIMIT = 2**27  # steps; leaves room in 32 bits for second differences
_STEPS = {"fraction": 1e-6, "ms": 1e-3, "voxels": 1}

Packed = dict[str, Any]


def pack(values: np.ndarray, step: float, differences: int = 1, log: bool = False) -> Packed:
    """Round to multiples of `step`, take differences (small where values are smooth), and compress.

    With `log`, the step is relative. Values that are not finite come back as NaN.
    """
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        steps = (np.log(values) if log else values).ravel() / step
    unknown = ~np.isfinite(steps)
    steps[unknown] = 0
    whole = np.rint(steps.clip(-_LIMIT, _LIMIT, out=steps), out=steps).astype(np.int32)
    del steps  # a page's curves are as large as several maps
    missing = whole[unknown] = int(whole.min(initial=0)) - 1
    for _ in range(differences):
        whole[1:] -= whole[:-1]
    signs = whole >> 31
    whole <<= 1
    whole ^= signs  # 0, -1, 1, -2, ... become 0, 1, 2, 3, ...
    folded = whole.astype("<i4", copy=False).view("<u4")
    width = max((int(folded.max(initial=0)).bit_length() + 7) // 8, 1)
    planes = folded.view(np.uint8).reshape(-1, 4).T[:width]
    # Noise has no repeats to find, so run lengths and Huffman codes do as well as a search, and much sooner.
    deflate = zlib.compressobj(strategy=zlib.Z_RLE)
    data = base64.b64encode(deflate.compress(planes.tobytes()) + deflate.flush()).decode()
    return {"count": whole.size, "step": step, "differences": differences, "log": log, "missing": missing, "data": data}


def pack_curves(curves: np.ndarray, levels: int, differences: int) -> Packed:
    """Each row to one part in `levels` of its largest value."""
    peak = np.abs(curves).max(1, keepdims=True)
    peak[peak == 0] = 1
    return {"peaks": pack(peak, 1e-3, log=True), "shapes": pack(curves / peak, 1 / levels, differences)}


def pack_measure(values: np.ndarray, unit: str) -> Packed:
    """A study's figures, in steps far finer than the page shows."""
    return pack(values, _STEPS[unit])


def pack_texts(texts: list[str]) -> Packed:
    return pack(np.frombuffer(json.dumps(texts).encode(), np.uint8), 1, 0)


def packed_size(content: Any) -> int:
    """The characters that the packed arrays within some dictionaries and lists take on a page."""
    if isinstance(content, list):
        return sum(map(packed_size, content))
    if not isinstance(content, dict):
        return 0
    return len(content["data"]) if "data" in content else sum(map(packed_size, content.values()))
