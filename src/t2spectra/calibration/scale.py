"""The time scale: an echo train hardly changes when its times and the tissue's T2 are scaled together."""

import numpy as np

from t2spectra.core.calibration import Calibration

ADULT_T2_MS = 75.0  # of the main peak, at 3 T
LADDER = (0.625, 0.5, 0.375, 0.25)  # myelin cutoffs of 25, 20, 15 and 10 ms
# A broad peak reaches a quarter below its centre, so under the first it spills over 40 ms. Iron shortens T2 at a
# clinical field too, which must not move a study's cutoff.
SHORTEST_T2_MS, SHORTEST_CLINICAL_T2_MS = 54.0, 46.0
CLINICAL_T = 4.0
PEOPLE_DIFFER = 0.3  # at most, in log T2


def tissue_t2_ms(log_t2: np.ndarray, share: np.ndarray, voxels: np.ndarray) -> float | None:
    """From each cluster's main peak and its share. None for a scan of fluid or of no one tissue, such as a phantom."""
    main = np.repeat(log_t2, voxels * (share > 0.5))
    if len(main) < 0.4 * voxels.sum():
        return None
    low, middle, high = np.percentile(main, [30, 50, 70])
    return float(np.exp(middle)) if high - low < 0.9 else None


def is_other_tissue(one: Calibration | None, other: Calibration) -> bool:
    """Whether both know their tissue's T2, and differ in it by more than people do."""
    if not (one and one.tissue_t2_ms and other.tissue_t2_ms):
        return False
    return bool(abs(np.log(one.tissue_t2_ms / other.tissue_t2_ms)) > PEOPLE_DIFFER)


def time_scale(t2_ms: float | None, field_t: float | None) -> float:
    """From the tissue's T2 or, failing that, from what brain has at the field strength."""
    is_clinical = field_t is not None and field_t <= CLINICAL_T
    if t2_ms is None and field_t and not is_clinical:
        t2_ms = 47 * (7 / field_t) ** 0.75  # about 47 ms at 7 T, 38 at 9.4 T and 27 at 15 T
    if t2_ms is None or t2_ms >= (SHORTEST_CLINICAL_T2_MS if is_clinical else SHORTEST_T2_MS):
        return 1.0
    return min(LADDER, key=lambda step: abs(np.log(t2_ms / step / ADULT_T2_MS)))
