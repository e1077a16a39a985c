"""The verdict's line on alignment."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from t2spectra.core.checks import Check, Grade, overall

if TYPE_CHECKING:
    from t2spectra.anatomy.find import Anatomy
    from t2spectra.anatomy.label_fit import LabelFit

KEY = "alignment"
MOST_IN_AIR = 0.25
SURE_SLAB_MM = 60  # a thinner one can slide along its normal, and still look right
STRAY_MM = 3  # below this, the registration of a whole head is surer than a few borders
FAR_MM = 15  # more than a head moves in its coil
_REGISTER = "Give the image that they were drawn on with --t1w, or an atlas in MNI space with --atlas."
_LOOK = "Look at the outlines in the report."


def alignment(parts: Sequence[Check]) -> tuple[Check, ...]:
    """All the findings as one line, if there are any."""
    if not parts:
        return ()
    grade = overall(parts)
    finding = " ".join(part.finding for part in sorted(parts, key=lambda part: -part.grade))
    advice = " ".join(dict.fromkeys(part.advice for part in parts if part.grade))
    return (Check(KEY, "Alignment", ("fits", "unsure", "off")[grade], grade, finding, advice),)


def of_registrations(anatomy: "Anatomy", has_atlas: bool) -> list[Check]:
    from t2spectra.anatomy import find, mni

    parts, thin = [], find.thickness_mm(anatomy.grid) < SURE_SLAB_MM
    if (t1w := anatomy.t1w) is not None:
        finding = f"The T1-weighted image was moved by {t1w.moved_mm:.1f} mm, and then agrees at {t1w.agreement:.2f}."
        unsure = t1w.agreement < find.GOOD_AGREEMENT or (thin and t1w.moved_mm > FAR_MM)
        parts.append(_part(Grade(unsure), finding, f"{_LOOK} Check that it is of this person."))
    if anatomy.warp is not None and anatomy.mni_agreement is not None:
        finding = f"The MNI template agrees at {anatomy.mni_agreement:.2f}."
        if has_atlas and thin and t1w is None:
            parts.append(_part(Grade.DOUBTFUL, f"{finding} A thin slab fixes it poorly.", f"{_LOOK} Add --t1w."))
        else:
            parts.append(_part(Grade(anatomy.mni_agreement < mni.GOOD_AGREEMENT), finding, _LOOK))
    return parts


def of_labels(subject: str, fit: "LabelFit", *, resampled: bool, registered: bool) -> list[Check]:
    """Labels drawn on the scan, or on an image that was registered, stand unless the scan speaks against them."""
    advice = "Check that they were drawn on that T1-weighted image." if registered else _REGISTER
    if fit.off_mm is not None and (fit.off_mm > STRAY_MM or not registered):
        return [_part(Grade.POOR, f"{subject} lie about {fit.off_mm:.0f} mm off the anatomy.", advice)]
    if resampled and fit.in_air > MOST_IN_AIR:
        return [_part(Grade.POOR, f"{subject} lie {fit.in_air:.0%} outside the body.", advice)]
    if fit.confirmed:
        return [_part(Grade.GOOD, f"{subject} follow the scan's edges.", "")]
    if resampled and not registered:
        finding = f"{subject} were placed by their header alone, and no edge in the scan confirms it."
        return [_part(Grade.DOUBTFUL, finding, f"{_LOOK} {_REGISTER}")]
    return []


def _part(grade: Grade, finding: str, advice: str) -> Check:
    return Check(KEY, "", "", grade, finding, advice)
