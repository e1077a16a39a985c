"""Where a registration starts: a coarse search over the poses of a head."""

from collections.abc import Iterator, Sequence

import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from t2spectra.anatomy.volume import Volume, blur, some
from t2spectra.core.parallel import chunks

BLUR_MM = 8
POINTS = 300
ROUNDS = ((80, 8), (30, 6), (10, 4), (5, 2))  # poses that go on, and their random steps in degrees
TRIALS = 25  # steps of each pose in a round
RETRIES = 2  # from each of the two searches


def starts(fixed: Sequence[Volume], region: np.ndarray, moving: Volume) -> Iterator[np.ndarray]:
    """The headers' own pose, if it is near; the best of a search among upright poses; then of one among all."""
    moving = moving.coarse(BLUR_MM)
    centre, other_centre = fixed[0].points(region).mean(0), moving.points(moving.data > moving.data.mean()).mean(0)
    if np.linalg.norm(centre - other_centre) < 50:
        yield np.eye(4)

    images = [image.coarse(BLUR_MM) for image in fixed]
    near = blur(fixed[0].holding(region).on(images[0]), 6, images[0].voxel_mm) > 0.1  # takes in the dark skull
    rows = some(near.sum(), POINTS)
    points = images[0].points(near)[rows] - centre
    values = np.transpose([image.data[near][rows] for image in images])
    values = values / values.mean(0)
    terms = np.c_[values, values**2]
    basis = np.linalg.svd(terms - terms.mean(0), full_matrices=False)[0]

    def scores(turns: np.ndarray, places: np.ndarray) -> np.ndarray:
        """For each pose, the share of the moving image's variance that a quadratic of the fixed ones explains."""
        seen = moving.at((points @ turns.swapaxes(1, 2) + places[:, None]).reshape(-1, 3)).reshape(len(places), -1)
        seen -= seen.mean(1, keepdims=True)
        return np.asarray(np.square(seen @ basis).sum(1) / (np.square(seen).sum(1) + 1e-30))

    rng = np.random.default_rng(0)
    for turns in (_twists(rng, 15, 1500), Rotation.random(6000, rng).as_matrix()):
        # A neck puts the centre of a head below that of its brain.
        places = other_centre + np.einsum("pij,pj->pi", turns, rng.normal([0, -4, 14], [5, 8, 15], (len(turns), 3)))
        merit = np.concatenate([scores(turns[part], places[part]) for part in chunks(len(turns), 1000)])
        for survivors, spread in ROUNDS:
            kept = np.argsort(-merit)[:survivors]
            turns, places, merit = turns[kept], places[kept], merit[kept]
            for _ in range(TRIALS):
                new_turns = _twists(rng, spread, survivors) @ turns
                new_places = places + rng.normal(0, 0.7 * spread, (survivors, 3))
                better = (new_merit := scores(new_turns, new_places)) > merit
                turns[better], places[better], merit[better] = new_turns[better], new_places[better], new_merit[better]
        yield from (from_matvec(turns[i], places[i] - turns[i] @ centre) for i in np.argsort(-merit)[:RETRIES])


def _twists(rng: np.random.Generator, spread_deg: float, count: int) -> np.ndarray:
    return np.asarray(Rotation.from_rotvec(rng.normal(0, spread_deg, (count, 3)), degrees=True).as_matrix())
