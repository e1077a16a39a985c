"""The anatomy of random simulated heads against their truth, and the figures behind the checks' limits.

python benchmarks/anatomy.py [HEADS] [FIRST SEED]
"""

import sys
import time
from collections import defaultdict

import numpy as np
from nibabel.affines import apply_affine

from t2spectra.anatomy import itk, mni
from t2spectra.anatomy.contrasts import Contrasts
from t2spectra.anatomy.find import align_visits, find_anatomy
from t2spectra.anatomy.label_fit import label_fit
from t2spectra.anatomy.linear import register
from t2spectra.anatomy.volume import Volume
from t2spectra.core.protocol import Protocol
from t2spectra.simulation.head import GREY, LESION, WHITE, Person, View, random_pose

VOXELS_MM = ((3, 3, 3), (2, 2, 5), (2.5, 2.5, 4), (3.5, 3.5, 3.5))
TRAINS = ((32, 10), (20, 12), (48, 8), (12, 10))


def dice(one: np.ndarray, other: np.ndarray) -> float:
    return 2 * (one & other).sum() / (one.sum() + other.sum())


def apart_mm(one: np.ndarray, other: np.ndarray) -> float:
    return np.linalg.norm(one - other, axis=1).mean()


def reordered(view: View, rng: np.random.Generator) -> View:
    """The same voxels, stored in another order."""
    order, affine = rng.permutation(3), view.affine.copy()
    for axis in np.flatnonzero(rng.random(3) < 0.5):
        affine[:, 3] += (view.shape[axis] - 1) * affine[:, axis]
        affine[:, axis] *= -1
    return View(tuple(np.array(view.shape)[order]), affine[:, [*order, 3]], view.pose)


def measure(rng: np.random.Generator, stranger: Volume | None) -> tuple[dict[str, float], Volume]:
    person = Person(rng, lesions=10, ventricles=rng.choice([0, 0.5, 1.2]))
    pose, motion = random_pose(rng, rng.uniform(0, 25), 8), random_pose(rng, rng.uniform(1, 8), rng.uniform(2, 8))
    voxel_mm, slices = tuple(rng.choice(VOXELS_MM)), rng.choice([None, None, None, 7])
    protocol, snr = Protocol.regular(*rng.choice(TRAINS).tolist()), rng.choice([70, 150, 300])

    def scan(pose: np.ndarray) -> tuple:
        truth = person.truth(reordered(View.of_head(voxel_mm, pose, slices), rng))
        echoes = person.echoes(truth, protocol, rng, snr)
        return truth, Contrasts.of_echoes(echoes, protocol.echo_times_ms, truth.view.affine)

    (truth, contrasts), (_, later) = scan(pose), scan(motion @ pose)
    fine = person.truth(View.of_head((2, 2, 2), motion @ pose))
    t1w, grid, tissues = Volume(person.t1w(fine, rng), fine.view.affine), contrasts.early, truth.tissues
    start = time.process_time()
    found = find_anatomy(contrasts, t1w=t1w, lesions=t1w.holding(fine.shares[..., LESION]))
    seconds, alone = time.process_time() - start, find_anatomy(contrasts)
    points = grid.points(tissues == WHITE)
    moved, in_mni = apply_affine(motion, points), person.to_mni(apply_affine(np.linalg.inv(pose), points))
    visits, regions = align_visits(contrasts, later, found.grid.data), found.layers()[0].labels
    balls = sum(
        number * (np.linalg.norm(grid.points() - centre, axis=1) < 7).reshape(tissues.shape)
        for number, centre in enumerate(rng.choice(points, rng.integers(1, 7)), 1)
    )
    figures = {
        "Brain mask, Dice": dice(found.grid.data, truth.brain),
        "Grey matter from the echoes alone, Dice": dice(alone.tissues == GREY, tissues == GREY),
        "White matter from the echoes alone, Dice": dice(alone.tissues == WHITE, tissues == WHITE),
        "White matter with a T1w, Dice": dice(found.tissues == WHITE, tissues == WHITE),
        "Lesions, Dice": dice(found.tissues == LESION, tissues == LESION),
        "White matter in its region": truth.shares[..., WHITE][regions == WHITE].mean(),
        "T1w, error in mm": apart_mm(apply_affine(found.t1w.matrix, points), moved),
        "Later visit, error in mm": apart_mm(apply_affine(visits.matrix, points), moved),
        "MNI affine alone, error in mm": apart_mm(apply_affine(np.linalg.inv(found.warp.matrix), points), in_mni),
        "MNI with a T1w, error in mm": apart_mm(found.warp.to_mni(points), in_mni),
        "Agreement of the T1w": found.t1w.agreement,
        "Agreement of the template": found.mni_agreement,
        "Unregistered labels found to be off": label_fit(contrasts, t1w.holding(fine.tissues).on(grid)).off_mm
        is not None,
        "True labels called off": label_fit(contrasts, tissues).off_mm is not None,
        "Balls in white matter called off": label_fit(contrasts, balls).off_mm is not None,
        "CPU seconds with a T1w": seconds,
    }
    if alone.warp:
        figures["MNI without a T1w, error in mm"] = apart_mm(alone.warp.to_mni(points), in_mni)
    if stranger:
        figures["Agreement of another person's T1w"] = register(contrasts.views, found.grid.data, stranger, 0).agreement
    backward = mni.template()["tissues"].moved(np.diag([1.0, -1, 1, 1]))
    seen = grid.holding(np.tensordot(mni.BRIGHTNESS, alone.shares, 1))
    figures["Agreement of the template, back to front"] = register(
        [seen], alone.grid.data, backward, 0, False
    ).agreement
    return figures, t1w


def main(heads: int = 24, first_seed: int = 100) -> None:
    itk.set_threads(1)
    table, t1w = defaultdict(list), None
    for seed in range(first_seed, first_seed + heads):
        figures, t1w = measure(np.random.default_rng(seed), t1w)
        for name, value in figures.items():
            table[name].append(float(value))
    print("| | Heads | Lowest | Mean | Highest |\n|---|---|---|---|---|")
    for name, values in table.items():
        print(f"| {name} | {len(values)} | {min(values):.2f} | {np.mean(values):.2f} | {max(values):.2f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
