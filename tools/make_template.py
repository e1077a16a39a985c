"""Rebuild the MNI template from the ICBM152 2009a images in nilearn (pip install nilearn)."""

import numpy as np
from nilearn import datasets
from scipy import ndimage

from t2spectra.anatomy.mni import TEMPLATE

t1w = datasets.load_mni152_template(resolution=1)
images = {
    "t1w": t1w.get_fdata(),
    "grey": datasets.load_mni152_gm_template(resolution=1).get_fdata(),
    "white": datasets.load_mni152_wm_template(resolution=1).get_fdata(),
    "brain": ndimage.binary_fill_holes(t1w.get_fdata() > 0.2).astype(float),
}
halved = {name: ndimage.gaussian_filter(image, 0.6)[::2, ::2, ::2] for name, image in images.items()}
as_bytes = {name: np.rint(255 * image / image.max()).astype(np.uint8) for name, image in halved.items()}
np.savez_compressed(TEMPLATE, affine=t1w.affine @ np.diag([2, 2, 2, 1]), **as_bytes)
