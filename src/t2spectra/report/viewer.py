"""What the page's viewer shows of a result, thinned until it fits the page.

Pictures are the main maps, slice by slice. Probes are the voxels whose every value and curve the page holds.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core.outputs import FLAG_MEANINGS, OUTPUTS
from t2spectra.core.result import Result
from t2spectra.core.space import on_grid
from t2spectra.fitting.quality import predicted_decays
from t2spectra.fitting.regions import scalar_maps
from t2spectra.io.nifti.geometry import is_placeholder
from t2spectra.io.results.tables import layout_of
from t2spectra.report.orientation import view_of
from t2spectra.report.packing import Packed, pack, pack_curves, pack_texts, packed_size
from t2spectra.report.styles import Style, colour_table, map_style, sample, short_title

PICTURED = (  # after the leading map
    "geometric_mean_t2_ms",
    "main_peak_t2_ms",
    "cellular_water_t2_ms",
    "ie_t2_ms",
    "free_water_fraction",
    "flip_angle_deg",
    "proton_density",
    "snr",
    "misfit",
)
PICTURE_SHARE = 0.6  # of the room, at most
MAX_PICTURE_VOXELS = 1_000_000  # with MAX_PROBES, bounds the time taken and the browser's memory
MAX_PROBES = 80_000
_PICTURE_LEVELS = 128  # within a map's window
_TRIAL = 1000  # probes packed to learn what one costs
_LONGEST_NAME = 200
_MARGIN = 3  # voxels shown around the mask


def viewer_data(
    result: Result, members: Sequence[np.ndarray], outlines: Mapping[str, ArrayLike], room: int
) -> dict[str, Any]:
    """JSON values, whose arrays take at most `room` characters. "notes" says what was left out.

    `members` holds each region's rows of `result.voxels`.
    """
    styles = {name: map_style(result, name) for name in scalar_maps(result)}
    main = result.leads[0]
    overlap_of_row, overlaps = overlaps_of(members, len(result.voxels["flags"]))
    codes = {"flags": result.voxels["flags"], "overlap": overlap_of_row}
    data: dict[str, Any] = {
        "maps": {name: asdict(OUTPUTS[name]) | asdict(style) for name, style in styles.items()},
        "flags": {flag.value: meaning for flag, meaning in FLAG_MEANINGS.items()},
        "main": {"name": main, "title": short_title(main)},
        "overlaps": overlaps,
        "notes": [],
    }
    if result.mask.ndim < 2:
        grid = _row_numbers(result).reshape(1, 1, -1)
    else:
        grid, data["image"] = _image(result, styles, codes, outlines, int(PICTURE_SHARE * room), data["notes"])
    room -= packed_size(data.get("image"))

    rows = grid[grid >= 0]
    trial = sample(rows, _TRIAL)
    cost = packed_size(_probes(result, trial, styles, codes)) / len(trial)
    spacing = 1
    while True:
        probed = np.zeros(grid.shape, bool)
        probed[:, ::spacing, ::spacing] = True
        probed &= grid >= 0
        rows = grid[probed]
        if len(rows) <= min(room / cost, MAX_PROBES):
            data["probes"] = _probes(result, rows, styles, codes) | {"where": pack(probed, 1, 0)}
            if packed_size(data["probes"]) <= room:
                break
        spacing = math.ceil(spacing * 1.1)
    if spacing > 1:
        data["notes"].append(
            f"To keep this page small, it holds the curves of one voxel in {spacing} along each side of a slice, "
            "and a click goes to the nearest of these. Averages use only these too."
            if "image" in data
            else f"To keep this page small, it holds one decay in {spacing}."
        )
    return data | {"length": grid.size, "spacing": spacing}


def overlaps_of(members: Sequence[np.ndarray], count: int) -> tuple[np.ndarray, list[list[int]]]:
    """A row can lie in several regions. Gives a code for each of `count` rows, and the regions of each code."""
    codes = np.zeros(count, np.int32)
    overlaps: list[list[int]] = [[]]
    for region, rows in enumerate(members):
        met, which = np.unique(codes[rows], return_inverse=True)
        codes[rows] = len(overlaps) + which
        overlaps += [[*overlaps[code], region] for code in met]
    return codes, overlaps


def _row_numbers(result: Result) -> np.ndarray:
    """Each voxel's row in `result.voxels`, or -1."""
    numbers = np.full(result.mask.shape, -1, np.int32)
    numbers[result.mask] = np.arange(len(result.voxels["flags"]), dtype=np.int32)
    return numbers


def _image(
    result: Result,
    styles: dict[str, Style],
    codes: dict[str, np.ndarray],
    outlines: Mapping[str, ArrayLike],
    room: int,
    notes: list[str],
) -> tuple[np.ndarray, dict[str, Any]]:
    """The row numbers of the voxels shown, as (slices, rows, columns), and their pictures."""
    view = view_of(result.mask.shape, result.affine)
    numbers, mask = view.turn(_row_numbers(result)), view.turn(result.mask)
    slices = np.flatnonzero(mask.any((1, 2)))
    down, right = (_extent(mask.any(others)) for others in ((0, 2), (0, 1)))
    names = [name for name in dict.fromkeys([*result.leads, *PICTURED]) if name in styles]
    outlined = {
        title: view.turn(on_grid(labels, result.mask.shape, f"The outline {title!r}"))
        for title, labels in outlines.items()
    }

    share = min(MAX_PICTURE_VOXELS / len(codes["flags"]), 1.0)
    while True:
        count = max(int(share * len(slices)), 1)
        kept = slices[((np.arange(count) + 0.5) * len(slices) / count).astype(int)]
        stride = math.ceil((share * len(slices)) ** -0.5)  # 1, unless a single slice is too much
        shown = np.s_[kept, down.start : down.stop : stride, right.start : right.stop : stride]
        grid = numbers[shown]
        rows = grid[grid >= 0]
        pictures = {name: _pack_map(result.voxels[name][rows], styles[name], _PICTURE_LEVELS) for name in names}
        pictures |= {name: pack(values[rows], 1, 0) for name, values in codes.items()}
        borders = [{"title": title, "borders": _pack_borders(labels[shown])} for title, labels in outlined.items()]
        packed = {"pictures": pictures, "inside": pack(grid >= 0, 1, 0), "outlines": borders}
        if packed_size(packed) <= room:
            break
        share *= 0.95 * room / packed_size(packed)
    if count < len(slices):
        notes.append(f"To keep this page small, it shows {count} of the {len(slices)} fitted slices.")
    if stride > 1:
        notes.append(f"The maps show one voxel in {stride} along each side of a slice.")

    indices = [np.arange(length)[:: -1 if back else 1] for length, back in zip(mask.shape, view.reversed, strict=True)]
    tables = {styles[name].colours for name in names}
    return grid, packed | {
        "shape": grid.shape,
        "axes": view.axes,
        "dimensions": result.mask.ndim,
        "indices": [kept.tolist(), indices[1][down][::stride].tolist(), indices[2][right][::stride].tolist()],
        "size": [stride * size for size in view.size_mm[1:]],
        "unit": "voxels" if is_placeholder(result.affine) else "mm",
        "plane": view.plane,
        "edges": view.edges,
        "order": names,
        "colours": {name: np.rint(255 * colour_table(name)).astype(int).ravel().tolist() for name in tables},
    }


def _extent(occupied: ArrayLike) -> slice:
    first, last = np.flatnonzero(occupied)[[0, -1]]
    return slice(max(first - _MARGIN, 0), last + 1 + _MARGIN)


def _pack_borders(labels: np.ndarray) -> Packed:
    """For each cell, 1 if another label lies to its left, plus 2 if one lies above it."""
    labels = np.nan_to_num(labels)
    left, above = (np.diff(labels, axis=axis, prepend=labels.take([0], axis)) != 0 for axis in (2, 1))
    return pack(left + np.uint8(2) * above, 1, 0)


def _pack_map(values: np.ndarray, style: Style, levels: int) -> Packed:
    span = math.log(style.high / style.low) if style.log else style.high - style.low
    return pack(values, span / levels, log=style.log)


def _probes(result: Result, rows: np.ndarray, styles: dict[str, Style], codes: dict[str, np.ndarray]) -> Packed:
    values = {name: _pack_map(result.voxels[name][rows], style, 4000) for name, style in styles.items()}
    values |= {name: pack(column[rows], 1, 0) for name, column in codes.items()}
    probes = {"values": values, "curves": curves(result, rows)}
    if len(names := layout_of(result).names) == result.mask.size:
        probes["names"] = pack_texts([names[decay][:_LONGEST_NAME] for decay in np.flatnonzero(result.mask)[rows]])
    return probes


def curves(result: Result, rows: np.ndarray) -> Packed:
    """Whichever of the spectra, the fitted decays and the residuals the result can give."""
    if "distribution" not in result.voxels:
        return {}
    fitted = predicted_decays(result, rows)
    packed = {"spectrum": pack_curves(result.voxels["distribution"][rows], 200, 1)}
    packed["fitted"] = pack_curves(fitted, 2000, 2)
    if result.decays is not None:
        packed["residual"] = pack_curves(result.decays[rows] - fitted, 16, 0)
    return packed
