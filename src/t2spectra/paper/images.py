"""The experiments on images: the brain phantoms (the paper's section 5.1.2) and a real scan (5.3)."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage, signal

from t2spectra.calibration.scale import CLINICAL_T
from t2spectra.core.errors import InputError
from t2spectra.core.scan import Scan
from t2spectra.core.settings import Settings
from t2spectra.fitting.gather import fit_mask, magnitude
from t2spectra.fitting.plan import scan_protocol
from t2spectra.io.results.sets import SimulatedSet
from t2spectra.paper.comparison import MAIN, Comparison, span
from t2spectra.paper.figures import errors_by_snr, side_by_side
from t2spectra.paper.page import Claim, Section, TextTable
from t2spectra.paper.reproduction import VARYING_MS, Reproduction
from t2spectra.report.orientation import view_of
from t2spectra.simulation.phantom import VENTRICLE_SLICE
from t2spectra.workflows.candidates import Candidate
from t2spectra.workflows.evaluate import METRICS, Errors, correlation, measure
from t2spectra.workflows.simulate import design_from, simulate_brain

MSE, WASSERSTEIN, MWF = METRICS
ECHOES = 20
PHANTOM_SNR = (10.0, 20.0, 40.0, 80.0)
PHANTOM_SLICES = (60, 130)  # of the shipped anatomy: from the midbrain to near the vertex
REGIONS, REGION_WIDTH = 6, 5
PEAK_PROMINENCE = 0.002


@dataclass(frozen=True)
class RealScan:
    scan: Scan  # its first 20 echoes
    spacing_ms: float
    mask: np.ndarray
    regions: dict[str, np.ndarray]

    @classmethod
    def of(cls, scan: Scan, mask: np.ndarray | None = None, labels: np.ndarray | None = None) -> "RealScan":
        """Refuses a scan that the paper's models cannot take, before any is trained."""
        if not scan.is_image or scan.echoes < ECHOES:
            raise InputError(f"The scan has shape {scan.signal.shape}. Give an image of at least {ECHOES} echoes.")
        if (field_t := scan.acquisition.field_strength_t or 0) > CLINICAL_T:
            raise InputError(f"The paper's 40 ms myelin cutoff is wrong at {field_t:g} T. Give another scan, or none.")
        acquired, positions = scan_protocol(scan, Settings(echoes=f"1-{ECHOES}"))
        protocol = acquired.keep(positions)
        if objection := design_from(spacing_ms=VARYING_MS).protocol.objection(protocol):
            raise InputError(f"P2T2 {objection}. Give another scan, or none.")
        mask = fit_mask(scan, mask)
        echoes = np.stack([magnitude(scan.signal[..., position]) for position in positions], axis=-1)
        mask = mask & np.isfinite(echoes).all(-1) & (echoes[..., 0] > 0)
        scan = replace(scan, signal=np.nan_to_num(echoes, posinf=0), echo_times_ms=protocol.echo_times_ms)
        regions = _squares(scan, mask) if labels is None else _largest(np.where(mask, labels, 0))
        if not regions:
            raise InputError("The mask holds no region to show. Give a larger mask, or labels that lie inside it.")
        return cls(scan, protocol.spacing_ms, mask, regions)


def phantoms(run: Reproduction) -> Section:
    fixed = run.fixed_miml(12)
    candidates = [run.p2t2("p2t2-fc"), fixed, *run.references()]
    slices = np.linspace(*PHANTOM_SLICES, run.sizes.phantoms).round().astype(int).tolist()

    def measured(candidate: Candidate, snr: float) -> Errors:
        means = []
        for number, index in enumerate(slices):
            run.progress(f"Phantoms at SNR {snr:g}, {candidate.name}", number, len(slices))
            errors = measure(_phantom(run, number, index, snr), candidate)
            means.append(
                [*(errors[metric].mean() for metric in METRICS), correlation(*errors["mwf"], *errors["true_mwf"])]
            )
        return dict(zip((*METRICS, "mwf_correlation"), np.transpose(means), strict=True))

    def errors_of(candidate: Candidate) -> Errors:
        about = "phantoms", design_from(seed=run.seed), slices
        levels = [run.errors((*about, snr), candidate, partial(measured, candidate, snr)) for snr in PHANTOM_SNR]
        return {metric: np.array([level[metric] for level in levels]) for metric in levels[0]}

    found, low = Comparison.of(PHANTOM_SNR, errors_of, candidates, run.retrained_pairs()), PHANTOM_SNR[:2]
    mse, distance = (found.changes("nnls", MAIN, metric, low) for metric in (MSE, WASSERSTEIN))
    claims = [
        found.wins("On brain phantoms below SNR 40, P2T2-FC has a lower MSE than fixed MIML.", fixed.name, MSE, low),
        found.wins("There, it also has a lower Wasserstein distance.", fixed.name, WASSERSTEIN, low),
        Claim(
            "Below SNR 40, NNLS has the lower MSE on them, but the higher Wasserstein distance.",
            f"NNLS against P2T2-FC: MSE {span(mse)}, distance {span(distance)}.",
            max(mse) < 0 < min(distance),
        ),
    ]
    method = (
        f"{len(slices)} axial slices of the shipped anatomy, each with its own tissue and flip angle; a phantom's "
        "error is its mean over voxels. The default network uses neighbours. The maps are at SNR 10."
    )
    example = _phantom(run, len(slices), VENTRICLE_SLICE, PHANTOM_SNR[0])
    assert example.labels is not None
    shown = RealScan.of(Scan(example.signal, example.echo_times_ms[0], example.geometry.affine), example.labels > 0)
    truth = {"truth": example.pools.distribution(example.design.grid_ms)}
    figures = {
        "phantoms": errors_by_snr(PHANTOM_SNR, found.errors),
        "phantom-maps": _fit_all(run, shown, candidates, truth)[0],
    }
    return Section("Brain phantoms", method, claims, found.tables(), figures, found.scores("phantoms"))


def real_scan(run: Reproduction, real: RealScan) -> Section:
    fixed = run.fixed_miml(float(f"{real.spacing_ms:.4g}"))
    candidates = [run.p2t2("p2t2-fc"), fixed, run.variable_miml(), *run.references("nnls:laplacian")]
    drawn, maps, spectra = _fit_all(run, real, candidates, {})
    design = design_from()
    roughness = {name: _roughness(mwf, real.scan.space.slice_plane) for name, mwf in maps.items()}
    peaks = {
        name: sum(_has_myelin_peak(spectrum, design.grid_ms <= design.myelin_cutoff_ms) for spectrum in own.values())
        for name, own in spectra.items()
    }
    rivals = {name: value for name, value in roughness.items() if name not in (MAIN, "default")}
    claims = [
        Claim(
            "On a real scan, P2T2-FC gives a less noisy MWF map than MIML and NNLS.",
            f"Neighbouring voxels differ by {roughness[MAIN]:.3f}, against "
            f"{', '.join(f'{value:.3f} for {name}' for name, value in rivals.items())}.",
            roughness[MAIN] < min(rivals.values()),
        ),
        Claim(
            "Its region spectra set myelin apart, where NNLS gives one broad lobe.",
            f"Of {len(real.regions)} regions, {peaks[MAIN]} have a myelin peak; with NNLS, {peaks['nnls']}.",
            peaks[MAIN] > peaks["nnls"],
        ),
    ]
    rows = []
    for name, mwf in maps.items():
        agreement = correlation(*(np.nan_to_num(each[real.mask]) for each in (mwf, maps["nnls"])))
        rows.append([name, *(f"{x:.3f}" for x in (np.nanmedian(mwf), roughness[name], agreement)), str(peaks[name])])
    header = ["", "median MWF", "roughness", "correlation with nnls", "regions with a myelin peak"]
    method = (
        f"The first {ECHOES} echoes, {real.spacing_ms:g} ms apart, of {np.count_nonzero(real.mask):,} voxels. "
        "Roughness is the RMS difference of neighbours. There is no truth here: a smooth map need not be a right one."
    )
    return Section("Real scan", method, claims, [TextTable("MWF maps", header, rows)], {"real-scan": drawn})


def _phantom(run: Reproduction, number: int, index: int, snr: float) -> SimulatedSet:
    design = design_from(snr_levels=[snr], seed=1000 * run.seed + number)
    return simulate_brain(design, slices=range(index, index + 1), one_angle=True)


def _fit_all(
    run: Reproduction, real: RealScan, candidates: list[Candidate], known: dict[str, np.ndarray]
) -> tuple[Figure, dict[str, np.ndarray], dict[str, dict[str, np.ndarray]]]:
    """The figure, the MWF maps and the regions' spectra, of the `known` distributions and of each candidate's."""
    design, maps, spectra = design_from(), {}, {}

    def add(name: str, distributions: np.ndarray) -> None:
        maps[name] = np.full(real.mask.shape, np.nan, np.float32)
        maps[name][real.mask] = design.mwf(distributions, design.grid_ms)
        spectra[name] = {key: np.nanmean(distributions[where[real.mask]], 0) for key, where in real.regions.items()}

    for name, distributions in known.items():
        add(name, distributions)
    for done, candidate in enumerate(candidates):
        run.progress(f"Mapping with {candidate.name}", done, len(candidates))
        add(candidate.name, candidate.distributions(real.scan, real.mask, design))
    echo = real.scan.signal[..., ECHOES // 2 - 1]
    return side_by_side(echo, real.scan.affine, maps, real.regions, spectra, design.grid_ms), maps, spectra


def _squares(scan: Scan, mask: np.ndarray) -> dict[str, np.ndarray]:
    """Small squares in the fullest slice, from the fastest decay to the slowest: chosen without any estimator."""
    view = view_of(mask.shape, scan.affine)
    index, square = view.turn(mask).sum((1, 2)).argmax(), np.ones((REGION_WIDTH, REGION_WIDTH), bool)
    centres = np.argwhere(ndimage.binary_erosion(view.turn(mask)[index], square))
    early, late = (
        ndimage.uniform_filter(view.turn(half.sum(-1))[index], REGION_WIDTH)[tuple(centres.T)]
        for half in np.split(scan.signal, 2, axis=-1)
    )
    order, regions, reach = np.argsort(late / early), {}, REGION_WIDTH // 2
    for number, share in enumerate(np.linspace(0.05, 0.95, REGIONS) if len(order) else (), 1):
        row, column = centres[order[int(share * len(order))]]
        region = regions[str(number)] = np.zeros_like(mask)
        view.turn(region)[index, row - reach : row + reach + 1, column - reach : column + reach + 1] = True
    return regions


def _largest(labels: np.ndarray) -> dict[str, np.ndarray]:
    values, counts = np.unique(labels[labels != 0], return_counts=True)
    return {str(value): labels == value for value in np.sort(values[np.argsort(-counts)[:REGIONS]])}


def _roughness(mwf: np.ndarray, plane: list[int]) -> float:
    steps = np.concatenate([np.diff(mwf, axis=axis).ravel() for axis in plane])
    return float(np.sqrt(np.nanmean(np.square(steps))))


def _has_myelin_peak(spectrum: np.ndarray, myelin: np.ndarray) -> bool:
    """A peak at the grid's first bin counts, since NNLS gathers there all that is shorter."""
    peaks, _ = signal.find_peaks(np.r_[0, spectrum], prominence=PEAK_PROMINENCE)
    return bool(myelin[peaks - 1].any())
