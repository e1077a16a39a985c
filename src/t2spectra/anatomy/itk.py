"""The calls to SimpleITK. Its images get our coordinates as they are; only exported transforms take ITK's own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from nibabel.affines import from_matvec

from t2spectra.anatomy.volume import Volume

FLIP = np.diag([-1.0, -1, 1, 1])  # between NIfTI's right-front-top and ITK's left-back-top


def set_threads(count: int) -> None:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(count)


def optimise(
    fixed: Volume, region: np.ndarray, moving: Volume, start: np.ndarray, rigid: bool, samples: int, step_mm: float
) -> np.ndarray:
    """The matrix near `start`, from `fixed` to `moving`, with the most mutual information over `region`."""
    centre = fixed.points(region).mean(0)
    transform: Any = sitk.Euler3DTransform() if rigid else sitk.AffineTransform(3)
    transform.SetCenter(centre.tolist())
    method: Any = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricFixedMask(_image(fixed.holding(region.astype(np.uint8))))
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(samples / region.sum(), 1), seed=1)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(step_mm, step_mm / 30, 60, 0.6, 1e-9)
    turns = transform.GetNumberOfParameters() - 3
    method.SetOptimizerScales([50.0**2] * turns + [1.0] * 3)  # a radian moves a typical point by 50 mm
    method.SetMovingInitialTransform(_affine(start))
    method.SetInitialTransform(transform)
    method.SetSmoothingSigmasPerLevel([0])
    try:
        method.Execute(_image(fixed), _image(moving))
    except RuntimeError:  # the images do not overlap, or one is blank there; the caller's check will say so
        return start
    linear = np.reshape(transform.GetMatrix(), (3, 3))
    return np.asarray(start @ from_matvec(linear, centre - linear @ centre + transform.GetTranslation()))


def demons(fixed: Volume, moving: np.ndarray, start: Volume | None, iterations: int, stiffness_mm: float) -> Volume:
    """The smooth shifts (x, y, z, 3) at which `moving`, on the same grid and of the same contrast, matches `fixed`."""
    method: Any = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    method.SetNumberOfIterations(iterations)
    method.SetMaximumRMSError(0)
    method.SetStandardDeviations((stiffness_mm / fixed.voxel_mm).tolist())
    images = [_image(fixed), _image(fixed.holding(moving))]
    if start is not None:
        images.append(sitk.Resample(_image(start), images[0]))
    return _shifts(method.Execute(*images))


def inverted(shifts: Volume) -> Volume:
    return _shifts(sitk.InvertDisplacementField(_image(shifts), 12, 0.1, 0.005, False))


def exported(*steps: np.ndarray | Volume) -> Any:
    """Matrices and fields of shifts as one ITK transform, which takes a point through the last step first."""
    parts = [
        _affine(FLIP @ step @ FLIP)
        if isinstance(step, np.ndarray)
        else sitk.DisplacementFieldTransform(_image(_flipped(step)))
        for step in steps
    ]
    return parts[0] if len(parts) == 1 else sitk.CompositeTransform(parts)


def imported(transform: Any) -> list[Any]:
    """The steps that `exported` was given."""
    transform = transform.Downcast()
    if isinstance(transform, sitk.CompositeTransform):
        count = transform.GetNumberOfTransforms()
        return [step for index in range(count) for step in imported(transform.GetNthTransform(index))]
    if isinstance(transform, sitk.DisplacementFieldTransform):
        return [_flipped(_shifts(transform.GetDisplacementField()))]
    return [FLIP @ from_matvec(np.reshape(transform.GetMatrix(), (3, 3)), transform.GetTranslation()) @ FLIP]


def write_transform(path: Path, steps: Sequence[np.ndarray | Volume]) -> None:
    sitk.WriteTransform(exported(*steps), str(path))


def read_transform(path: Path) -> list[Any]:
    return imported(sitk.ReadTransform(str(path)))


def _flipped(shifts: Volume) -> Volume:
    return Volume(shifts.data * np.diag(FLIP)[:3], FLIP @ shifts.affine)


def _affine(matrix: np.ndarray) -> Any:
    return sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())


def _image(volume: Volume) -> Any:
    image = sitk.GetImageFromArray(volume.data.swapaxes(0, 2), isVector=volume.data.ndim == 4)
    image.SetSpacing(volume.voxel_mm.tolist())
    image.SetDirection((volume.affine[:3, :3] / volume.voxel_mm).ravel().tolist())
    image.SetOrigin(volume.affine[:3, 3].tolist())
    return image


def _shifts(image: Any) -> Volume:
    linear = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return Volume(sitk.GetArrayFromImage(image).swapaxes(0, 2), from_matvec(linear, image.GetOrigin()))
