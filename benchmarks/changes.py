"""How near the changes between two visits come to the truth, and how often their 90% interval holds it.

    python benchmarks/changes.py [PEOPLE] [SEED]

Each person has a scanner and a grid of their own, and at each visit another pose, coil shading and SNR. Every second
one loses myelin. The visits share a calibration, and are aligned and segmented as in a BIDS study; the tracts' labels
are the true ones. The constants of `fitting/change.py` were chosen on seeds 0 and 1.
"""

import sys

import numpy as np

from t2spectra.anatomy.contrasts import Contrasts
from t2spectra.anatomy.find import align_visits, find_anatomy
from t2spectra.core.protocol import Protocol
from t2spectra.core.scan import Acquisition, Scan
from t2spectra.fitting.calibrate import calibrate
from t2spectra.fitting.change import Visit, changes
from t2spectra.fitting.fit import fit
from t2spectra.simulation.head import WHITE, WHITE_MWF, Person, View, random_pose

PROTOCOL = Protocol.regular(32, 10)
GRIDS = (((4, 4, 4), None), ((3, 3, 3), 16), ((2, 2, 5), 8))  # voxels in mm, and slices


def two_visits(number: int, seed: int) -> tuple[list[Visit], np.ndarray, float]:
    """The visits, the matrix between them, and the share of myelin that was lost."""
    rng = np.random.default_rng([seed, number])
    person, (voxel_mm, slices) = Person(rng, ventricles=rng.uniform(0, 0.7)), GRIDS[number % len(GRIDS)]
    loss, snr, gain = number % 2 * rng.uniform(0.03, 0.15), 100 * 4 ** rng.uniform(), rng.uniform(0.97, 1.05)
    found = []
    for myelin in (1, 1 - loss):
        truth = person.truth(View.of_head(voxel_mm, random_pose(rng, 5, 3), slices))
        echoes = person.echoes(truth, PROTOCOL, rng, snr * rng.uniform(0.9, 1.1), myelin)
        echoes[..., 0] *= gain
        scan = Scan(echoes, PROTOCOL.echo_times_ms, truth.view.affine, Acquisition(3, "3D"))
        contrasts = Contrasts.of_echoes(echoes, PROTOCOL.echo_times_ms, scan.affine)
        found.append((truth, scan, contrasts, find_anatomy(contrasts, to_mni=False)))
    shared, visits = calibrate([(found[0][1], found[0][3].grid.data)]), []
    for truth, scan, _, anatomy in found:
        white = truth.shares[..., WHITE]
        tracts = anatomy.layer("tracts", truth.tracts * (white > 0.5), np.ones_like(white), {})
        maps = {
            "mwf": fit(scan, mask=anatomy.grid.data, calibration=shared).mwf,
            "true": white * WHITE_MWF[truth.tracts],
        }
        visits.append(Visit(scan.affine, maps, {layer.source: layer for layer in (*anatomy.layers(), tracts)}))
    return visits, align_visits(found[0][2], found[1][2], found[0][3].grid.data).matrix, loss


def report(people: list[tuple[list[Visit], np.ndarray, float]]) -> None:
    figures: dict[str, list[tuple[float, float]]] = {}
    for visits, matrix, loss in people:
        for row in changes(*visits, matrix):
            error, margin = row["mwf_change"] + loss * row["true_baseline"], row["mwf_change_high"] - row["mwf_change"]
            figures.setdefault(f"{row['name'] or 'tracts'}, {'loss' if loss else 'no change'}", []).append(
                (error, margin)
            )
    print(
        "| Regions | Count | Mean error | RMS error | Median half-width | Interval holds |\n|---|---|---|---|---|---|"
    )
    for name, own in sorted(figures.items()):
        error, margin = np.transpose(own)
        cells = f"{error.mean():+.4f} | {np.sqrt(np.mean(error**2)):.4f} | {np.median(margin):.4f}"
        print(f"| {name} | {len(own)} | {cells} | {np.mean(np.abs(error) <= margin):.0%} |")


if __name__ == "__main__":
    count, seed = map(int, [*sys.argv[1:], *("24", "2")[len(sys.argv) - 1 :]])
    report([two_visits(number, seed) for number in range(count)])
