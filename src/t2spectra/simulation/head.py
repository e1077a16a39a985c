"""Whole heads with a known truth: a person's brain, skull and scalp, scanned in any pose and on any grid.

Each person is the ICBM152 brain under a random warp. Positions are in mm, to the right, the front and the top.
"""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from t2spectra.core.protocol import Protocol
from t2spectra.physics.dictionary import dictionary
from t2spectra.simulation.decays import rician
from t2spectra.simulation.phantom import anatomy

AIR, FLUID, GREY, WHITE, LESION, FAT, MUSCLE = range(7)  # bone counts as air
T1W_BRIGHTNESS = np.array([0, 0.2, 0.62, 1, 0.55, 1.6, 0.5])
LESION_MWF, GREY_MWF, MYELIN_T2_MS = 0.04, 0.03, 15.0
LABELS_AFFINE = from_matvec(np.eye(3), [-78, -113, -78])  # of `phantom.anatomy`, in MNI space
CENTRE = np.array([0, -18, 8])
HEAD_MM = np.array([200, 240, 200])
VENTRICLES = np.array([0, -12, 16])

# Boxes of white matter that stand in for tracts: name, MWF, centre and half of each side.
TRACTS = (
    ("genu", 0.10, (0, 26, 6), (14, 9, 12)),
    ("splenium", 0.15, (0, -42, 18), (16, 9, 10)),
    ("left capsule", 0.17, (-23, -17, 6), (8, 12, 12)),
    ("right capsule", 0.17, (23, -17, 6), (8, 12, 12)),
    ("left corona", 0.13, (-25, -12, 33), (9, 24, 9)),
    ("right corona", 0.13, (25, -12, 33), (9, 24, 9)),
    ("left frontal", 0.08, (-24, 34, 6), (9, 12, 12)),
    ("right frontal", 0.08, (24, 34, 6), (9, 12, 12)),
)
WHITE_MWF = np.array([0.11, *(mwf for _, mwf, _, _ in TRACTS)])  # by tract; 0 is the rest


@dataclass(frozen=True, eq=False)
class View:
    """A grid in the scanner, and where the head lies in it."""

    shape: tuple[int, ...]
    affine: np.ndarray
    pose: np.ndarray = field(default_factory=lambda: np.eye(4))  # from the head to the scanner

    @classmethod
    def of_head(
        cls, voxel_mm: tuple[float, float, float], pose: np.ndarray | None = None, slices: int | None = None
    ) -> "View":
        """The whole head, or a slab of `slices` through the ventricles."""
        shape = np.ceil(HEAD_MM / voxel_mm).astype(int)
        shape[2] = slices or shape[2]
        corner = CENTRE + np.array([0, 0, 14 if slices else 0]) - (shape - 1) / 2 * voxel_mm
        return cls(
            tuple(shape.tolist()),
            from_matvec(np.diag(voxel_mm).astype(float), corner),
            np.eye(4) if pose is None else pose,
        )


def random_pose(rng: np.random.Generator, degrees: float, mm: float) -> np.ndarray:
    """A turn by `degrees` about the centre of the brain and a shift by `mm`, both in random directions."""
    axis, direction = (vector / np.linalg.norm(vector) for vector in rng.normal(size=(2, 3)))
    turn = Rotation.from_rotvec(degrees * axis, degrees=True).as_matrix()
    return np.asarray(from_matvec(turn, CENTRE - turn @ CENTRE + mm * direction))


@dataclass(frozen=True, eq=False)
class Truth:
    """What each voxel of a view holds."""

    view: View
    shares: np.ndarray  # of the voxel's volume; the last axis runs from AIR to MUSCLE
    tracts: np.ndarray  # from 1, in the order of TRACTS

    @property
    def brain(self) -> np.ndarray:
        return np.asarray(self.shares[..., FLUID : LESION + 1].sum(-1) >= 0.5)

    @property
    def tissues(self) -> np.ndarray:
        """FLUID, GREY, WHITE or LESION in the brain, and 0 outside."""
        return np.asarray((1 + self.shares[..., FLUID : LESION + 1].argmax(-1)) * self.brain)


class Person:
    """`ventricles` widens them: 0 is a young adult's, and 1 doubles their width."""

    def __init__(self, rng: np.random.Generator, lesions: int = 0, ventricles: float = 0.0) -> None:
        self._size = rng.uniform(0.86, 1.0, 3)
        self._ventricles = ventricles
        self._ripples = rng.normal(0, 2.5, (3, 9, 10, 9))
        self._layers_mm = np.cumsum(rng.uniform([0.5, 3, 1, 3], [3, 7, 4, 6]))  # fluid, bone, muscle and fat
        self._t2_ms = np.array([1, 2000, rng.uniform(75, 95), rng.uniform(65, 75), 120, rng.uniform(90, 150), 33])
        # Long and short repetition times: the second dims fluid, and evens out grey and white matter.
        long, short = np.array([[0, 1, 0.85, 0.72, 0.88, 0.9, 0.7], [0, 0.55, 0.78, 0.76, 0.78, 1.2, 0.6]])
        self._density = long + rng.uniform() * (short - long)
        self._labels = anatomy()
        deep = np.argwhere(ndimage.minimum_filter(self._labels[::2, ::2, ::2] == WHITE, 5)) * 2
        for centre in rng.choice(deep, lesions):
            box = self._labels[tuple(slice(index - 8, index + 9) for index in centre)]
            box[(np.linalg.norm(np.indices(box.shape) - 8, axis=0) <= rng.uniform(4, 8)) & (box == WHITE)] = LESION

    def to_mni(self, points: np.ndarray) -> np.ndarray:
        """Where points (n, 3) of this head lie in the template."""
        points = CENTRE + (points - CENTRE) / self._size
        nodes = ((points - CENTRE) / HEAD_MM + 0.5) * (np.array(self._ripples.shape[1:]) - 1)
        ripple = [ndimage.map_coordinates(axis, nodes.T, order=1, mode="nearest") for axis in self._ripples]
        outward = points - VENTRICLES
        nearness = np.exp(-np.square(outward / [32, 55, 28]).sum(1, keepdims=True))
        return np.asarray(points + np.transpose(ripple) - outward * nearness * self._ventricles * [0.5, 0.15, 0.4])

    def truth(self, view: View) -> Truth:
        centres = np.indices(view.shape).reshape(3, -1).T
        to_head = np.linalg.inv(view.pose) @ view.affine
        in_mni = self.to_mni(apply_affine(to_head, centres))
        depth_mm = _sample(*_distance_to_brain(), in_mni, order=1)
        near = np.flatnonzero((depth_mm < 26) | (in_mni[:, 2] < -20))
        shares = np.zeros((len(centres), MUSCLE + 1), np.float32)
        shares[np.setdiff1d(np.arange(len(centres)), near, assume_unique=True), AIR] = 1
        counts = np.ceil(np.linalg.norm(view.affine[:3, :3], axis=0) / 2).astype(int)
        for step in np.ndindex(*counts):
            offset = to_head[:3, :3] @ ((np.array(step) + 0.5) / counts - 0.5)
            shares[near, self._tissue(in_mni[near] + offset)] += 1 / counts.prod()
        return Truth(view, shares.reshape(*view.shape, -1), _tract(in_mni).reshape(view.shape))

    def echoes(
        self, truth: Truth, protocol: Protocol, rng: np.random.Generator, snr: float = 200, myelin: float = 1.0
    ) -> np.ndarray:
        """Magnitudes with the echoes last. `myelin` scales the MWF of the white matter."""
        water = truth.shares * self._density.astype(np.float32)
        in_myelin = water * np.array([0, 0, GREY_MWF, 0, LESION_MWF, 0, 0], np.float32)
        in_myelin[..., WHITE] = water[..., WHITE] * WHITE_MWF[truth.tracts] * myelin
        water -= in_myelin
        water[..., AIR] = in_myelin.sum(-1)
        angles = np.arange(125, 181)
        trains = np.abs(dictionary(protocol, np.r_[MYELIN_T2_MS, self._t2_ms[1:]], angles)).astype(np.float32)
        nearest = np.rint(178 - 45 * np.square(_from_centre(truth.view)).sum(-1)).clip(125, 180)
        clean = np.zeros((*truth.view.shape, protocol.echoes), np.float32)
        for angle, train in zip(angles, trains, strict=True):
            clean[nearest == angle] = water[nearest == angle] @ train
        return rician(1000 * clean * _shading(truth.view, rng)[..., None], 650 / snr, rng)

    def t1w(self, truth: Truth, rng: np.random.Generator, snr: float = 30) -> np.ndarray:
        clean = (truth.shares @ T1W_BRIGHTNESS).astype(np.float32)
        return rician(500 * clean * _shading(truth.view, rng), 500 / snr, rng)

    def _tissue(self, points: np.ndarray) -> np.ndarray:
        tissue = _sample(self._labels, LABELS_AFFINE, points, order=0)
        outside = points[tissue == AIR]
        layer = np.searchsorted(self._layers_mm, _sample(*_distance_to_brain(), outside, order=1))
        around = np.array([FLUID, AIR, MUSCLE, FAT, AIR])[layer]
        neck = (layer > 1) & (outside[:, 2] < -20) & (np.hypot(outside[:, 0] / 68, (outside[:, 1] + 8) / 88) < 1)
        around[neck] = np.where(np.sin(outside[neck] / 7).sum(1) > 1, FAT, MUSCLE)
        from_eye = np.linalg.norm(np.c_[np.abs(outside[:, 0]), outside[:, 1:]] - [33, 62, -40], axis=1)
        around[(layer > 1) & (from_eye < 18)] = FAT
        around[(layer > 1) & (from_eye < 12)] = FLUID
        tissue[tissue == AIR] = around
        return tissue


def tract_atlas() -> tuple[np.ndarray, np.ndarray, dict[int, str]]:
    """The tracts as labels in MNI space, with their affine and names."""
    white = anatomy() == WHITE
    labels = np.zeros(white.shape, np.uint8)
    labels[white] = _tract(apply_affine(LABELS_AFFINE, np.argwhere(white)))
    return labels, LABELS_AFFINE, {number: tract[0] for number, tract in enumerate(TRACTS, 1)}


def _tract(points: np.ndarray) -> np.ndarray:
    numbers = np.zeros(len(points), np.uint8)
    for number, (_, _, centre, half) in enumerate(TRACTS, 1):
        numbers[(np.abs(points - centre) <= half).all(1)] = number
    return numbers


@cache
def _distance_to_brain() -> tuple[np.ndarray, np.ndarray]:
    outside = np.pad(anatomy()[::2, ::2, ::2] == AIR, 14, constant_values=True)
    distance_mm = ndimage.gaussian_filter(ndimage.distance_transform_edt(outside, 2) - 1, 0.7)
    return distance_mm, LABELS_AFFINE @ from_matvec(2 * np.eye(3), [-28] * 3)


def _sample(image: np.ndarray, affine: np.ndarray, points: np.ndarray, order: int) -> np.ndarray:
    indices = apply_affine(np.linalg.inv(affine), points).T
    return np.asarray(ndimage.map_coordinates(image, indices, order=order, mode="nearest"))


def _from_centre(view: View) -> np.ndarray:
    """Each voxel's position, in units of about the head's radius."""
    return np.asarray((apply_affine(view.affine, np.moveaxis(np.indices(view.shape), 0, -1)) - CENTRE) / 100)


def _shading(view: View, rng: np.random.Generator) -> np.ndarray:
    """The receive coils' uneven sensitivity."""
    position = _from_centre(view)
    exponent = position @ rng.normal(0, 0.1, 3) + rng.uniform(-0.3, 0.4) * np.square(position).sum(-1).clip(0, 1.2)
    return np.asarray(np.exp(exponent), np.float32)
