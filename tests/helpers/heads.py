"""One coarse simulated head, made once and shared by the tests of anatomy."""

from functools import cache
from types import SimpleNamespace

import numpy as np
from nibabel.affines import apply_affine

from t2spectra.anatomy.contrasts import Contrasts
from t2spectra.anatomy.volume import Volume
from t2spectra.core.protocol import Protocol
from t2spectra.simulation.head import LESION, Person, View, random_pose

PROTOCOL = Protocol.regular(32, 10)


@cache
def head():
    """`motion` took the head from where the echoes saw it to where the T1w did."""
    rng = np.random.default_rng(5)
    person = Person(rng, lesions=8, ventricles=0.6)
    pose, motion = random_pose(rng, 12, 6), random_pose(rng, 4, 5)
    truth, later = person.truth(View.of_head((4, 4, 4), pose)), person.truth(View.of_head((2, 2, 2), motion @ pose))
    echoes = person.echoes(truth, PROTOCOL, rng)
    return SimpleNamespace(
        person=person,
        truth=truth,
        echoes=echoes,
        affine=truth.view.affine,
        contrasts=Contrasts.of_echoes(echoes, PROTOCOL.echo_times_ms, truth.view.affine),
        motion=motion,
        t1w=Volume(person.t1w(later, rng), later.view.affine),
        t1w_tissues=Volume(later.tissues, later.view.affine),
        t1w_lesions=Volume(later.shares[..., LESION], later.view.affine),
    )


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


def apart_mm(one, other, points):
    """The mean distance between where two matrices put the points."""
    return np.linalg.norm(apply_affine(one, points) - apply_affine(other, points), axis=1).mean()
