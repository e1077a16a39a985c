"""A methods paragraph for a paper, written from what the fit really did."""

from collections.abc import Iterator
from importlib.metadata import version

import numpy as np

from t2spectra.core.calibration import Calibration
from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.result import Result
from t2spectra.fitting.regions import Regions

# How each work is cited in the text: its entry in the list, and its DOI.
REFERENCES = {
    "Ben-Atya and Freiman, 2023": (
        "Ben-Atya H, Freiman M. P2T2: a physically-primed deep-neural-network approach for robust T2 distribution "
        "estimation from quantitative T2-weighted MRI. Comput Med Imaging Graph 2023;107:102240.",
        "10.1016/j.compmedimag.2023.102240",
    ),
    "Does et al., 2019": (
        "Does MD, et al. Evaluation of principal component analysis image denoising on multi-exponential MRI "
        "relaxometry. Magn Reson Med 2019;81:3503-3514.",
        "10.1002/mrm.27658",
    ),
    "Kellner et al., 2016": (
        "Kellner E, Dhital B, Kiselev VG, Reisert M. Gibbs-ringing artifact removal based on local subvoxel-shifts. "
        "Magn Reson Med 2016;76:1574-1581.",
        "10.1002/mrm.26054",
    ),
    "Lebel and Wilman, 2010": (
        "Lebel RM, Wilman AH. Transverse relaxometry with stimulated echo compensation. "
        "Magn Reson Med 2010;64:1005-1014.",
        "10.1002/mrm.22487",
    ),
    "MacKay et al., 1994": (
        "MacKay A, Whittall K, Adler J, Li D, Paty D, Graeb D. In vivo visualization of myelin water in brain by "
        "magnetic resonance. Magn Reson Med 1994;31:673-677.",
        "10.1002/mrm.1910310614",
    ),
    "Prasloski et al., 2012": (
        "Prasloski T, Mädler B, Xiang QS, MacKay A, Jones C. Applications of stimulated echo correction to "
        "multicomponent T2 analysis. Magn Reson Med 2012;67:1803-1814.",
        "10.1002/mrm.23157",
    ),
    "Veraart et al., 2016": (
        "Veraart J, Novikov DS, Christiaens D, Ades-Aron B, Sijbers J, Fieremans E. Denoising of diffusion MRI using "
        "random matrix theory. NeuroImage 2016;142:394-406.",
        "10.1016/j.neuroimage.2016.08.016",
    ),
    "Whittall and MacKay, 1989": (
        "Whittall KP, MacKay AL. Quantitative interpretation of NMR relaxation data. J Magn Reson 1989;84:134-152.",
        "10.1016/0022-2364(89)90011-5",
    ),
    "Yu et al., 2021": (
        "Yu T, Canales-Rodríguez EJ, Pizzolato M, et al. Model-informed machine learning for multi-component T2 "
        "relaxometry. Med Image Anal 2021;69:101940.",
        "10.1016/j.media.2020.101940",
    ),
}
_PENALTIES = {"identity": "amplitudes", "difference": "first differences", "laplacian": "second differences"}


def methods(result: Result, regions: Regions | None = None) -> tuple[str, list[tuple[str, str]]]:
    """The paragraph, and the references that it cites."""
    text = " ".join(_sentences(result, regions))
    return text, [reference for citation, reference in REFERENCES.items() if citation in text]


def _sentences(result: Result, regions: Regions | None) -> Iterator[str]:
    settings, plan, t2_ms = result.settings, result.plan, result.t2_ms
    yield f"Multi-echo spin-echo data ({describe_echoes(result)}) were analysed with t2spectra {version('t2spectra')}."
    if settings.degibbs:
        yield "Gibbs ringing was removed by local subvoxel shifts (Kellner et al., 2016)."
    if settings.spatial:
        yield (
            "The echoes were denoised by multiscale local principal component analysis, "
            "which builds on random-matrix denoising (Veraart et al., 2016; Does et al., 2019)."
        )
    yield (
        f"T2 distributions were estimated on {len(t2_ms)} logarithmically spaced values from {t2_ms[0]:.4g} to "
        f"{t2_ms[-1]:.4g} ms, by {_estimator(result)}."
    )
    yield _physics(result)
    if plan.applied:
        yield from _calibration(plan.applied, settings.calibration == "scan")
    if settings.echoes:
        yield f"Only echoes {settings.echoes} of the scan were used."
    if plan.left_out:
        yield f"Echoes that were clipped, blanked or erratic ({', '.join(map(str, plan.left_out))}) were left out."
    if plan.time_scale != 1:
        yield f"As the tissue's T2 was short, the default grid and cutoffs were scaled by {plan.time_scale:g}."
    yield _measures(result)
    if regions:
        yield from _regions(regions)


def describe_echoes(result: Result) -> str:
    times, gaps = result.echo_times_ms, np.diff(np.unique(result.echo_times_ms))
    spacing = f", {gaps.mean():.4g} ms apart" if np.allclose(gaps, gaps.mean(), rtol=0.01) else ", unevenly spaced"
    return f"{len(times)} echoes from {times[0]:.4g} to {times[-1]:.4g} ms{spacing}"


def _measures(result: Result) -> str:
    tissue, cutoffs = result.tissue, result.plan.cutoffs_ms
    with_interval = " and ".join(OUTPUTS[name].words for name in result.leads if f"{name}_low" in result.voxels)
    source = "network" if result.settings.method == "network" else "posterior's curvature"
    interval = f" The {source} also gave a 90% interval for each {with_interval}." if with_interval else ""
    if tissue.is_brain:
        return (
            f"The myelin water fraction (MacKay et al., 1994) was the share of the distribution with T2 up to "
            f"{cutoffs[0]:g} ms, and the intra/extracellular fraction the share from there to {cutoffs[1]:g} ms."
            + interval
        )
    if result.settings.method == "pools":
        return (
            f"Each pool's fraction was its share of the signal at time zero, and its T2 its geometric mean.{interval}"
        )
    if not tissue.windows:
        return "Mean T2 was the distribution's geometric mean, and peaks were parted at its minima."
    spans = [*(f"up to {cutoff:g} ms" for cutoff in cutoffs), "above that"]
    parts = ", ".join(f"{window.words} {span}" for window, span in zip(tissue.windows, spans, strict=True))
    return f"Fractions were shares of the distribution, by T2: {parts}.{interval}"


def _regions(regions: Regions) -> Iterator[str]:
    if "tissues" in regions.sources:
        yield "The brain and its tissues were segmented automatically."
    if "atlas" in regions.sources:
        yield "The atlas was placed by registering the scan to the ICBM152 2009a template, with SimpleITK."
    if {"tissues", "atlas"} & {*regions.sources}:
        yield "Region statistics include flagged voxels, and leave out partial volumes."
    else:
        yield "Region statistics were taken over all fitted voxels of each region, flagged ones included."
    if regions.fit:
        yield "Each region's decays were also averaged, corrected for the noise floor, and fitted as one."


def _pools(result: Result) -> str:
    first, second = (
        f"{window.words} (prior T2 {pool.t2_ms:.0f} ms, with an SD of {pool.scatter:g} in its logarithm)"
        for window, pool in zip(result.tissue.windows, result.plan.pools, strict=True)
    )
    text = f"the posterior mode of two pools, {first} and {second}"
    if result.plan.measured and result.plan.measured.pure_voxels:
        text += ", the latter calibrated on the image's voxels that held it alone"
    return text


def _estimator(result: Result) -> str:
    settings = result.settings
    if settings.method == "pools":
        return _pools(result)
    if settings.method == "network":
        network = f"a neural network (model '{result.estimator['name']}') that was trained on simulated decays"
        if result.estimator.get("architecture", result.estimator["name"]).startswith("miml"):
            return f"{network} (Yu et al., 2021)"
        return f"{network} and is given the echo timing, following the P2T2 approach (Ben-Atya and Freiman, 2023)"
    solver = "non-negative least squares (Whittall and MacKay, 1989)"
    if settings.regularization == "none":
        return f"{solver}, without regularization"
    weight = {
        "chi2": f"chosen to raise the squared misfit by a factor of {settings.chi2_factor:g}",
        "lcurve": "chosen at the corner of the L-curve",
        "gcv": "chosen by generalized cross-validation",
        "discrepancy": "chosen by the discrepancy principle",
        "fixed": f"fixed at {settings.weight}",
    }[settings.regularization]
    return f"{solver}, with a penalty on the squared {_PENALTIES[settings.penalty]} whose weight was {weight}"


def _physics(result: Result) -> str:
    settings = result.settings
    if result.protocol.irregular_times_ms:
        return str(result.protocol.assumption)
    if settings.flip_angle_deg is not None:
        angle = f"fixed at {settings.flip_angle_deg:g} degrees"
    else:
        angle = "taken from a B1 map where that was usable" if settings.b1_unit else "estimated from the data"
    physics, width = result.plan.physics, settings.refocusing_width
    t1 = f"a T1 of {physics.t1_ms:.0f} ms"
    if settings.method == "pools":
        first, second = (f"{pool.t1_ms:.0f} ms" for pool in result.plan.pools)
        t1 = f"T1s of {first}{' (apparent, found from the image)' * bool(result.plan.measured)} and {second}"
    ratio = physics.pulses.later_ratio
    later = "" if ratio == 1 else f" Refocusing pulses after the first were scaled by {ratio:.3g}."
    pulses = {
        "hard": "assuming hard pulses",
        "2d": "integrated over the slice profile (Lebel and Wilman, 2010)"
        + (f" with a refocused slice {width:.3g} times as wide as the excited one" if width else ""),
        "auto": "allowing for a slice profile (Lebel and Wilman, 2010) whose selectivity was estimated from the data",
    }[settings.slice_profile]
    return (
        "Stimulated echoes were modelled with the extended phase graph (Prasloski et al., 2012), "
        f"{pulses}, with {t1} and the refocusing angle {angle}.{later}"
    )


def _calibration(found: Calibration, is_own: bool) -> Iterator[str]:
    source = "the image itself" if is_own else f"{found.scans} scan{'s' * (found.scans > 1)}"
    yield (
        f"The scanner's pulses, the apparent T1 and each echo's gain ({found.first_echo_gain:.3f} for the first) "
        f"were calibrated on the mean decays of clusters of alike voxels, in {source}."
    )
    for echo, gain in found.faulty_echoes.items():
        yield f"Echo {echo} was faulty, and was divided by {gain:.3g}."
