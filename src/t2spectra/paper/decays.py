"""The experiments on independent decays: the paper's sections 5.1.1, 5.2.1 and 5.2.2."""

from collections.abc import Mapping, Sequence
from functools import cache, partial

import numpy as np

from t2spectra.paper.comparison import MAIN, Comparison, figure, p_value, span
from t2spectra.paper.figures import METRIC_TITLES, errors_by_snr
from t2spectra.paper.page import Claim, Section, TextTable
from t2spectra.paper.published import SIGNIFICANT, SNR_LEVELS, TABLE_4, TABLE_5, VARYING
from t2spectra.paper.reproduction import VARYING_MS, Reproduction
from t2spectra.workflows.candidates import Candidate
from t2spectra.workflows.evaluate import METRICS, Errors, correlation, measure
from t2spectra.workflows.simulate import design_from, simulate_decays

MSE, WASSERSTEIN, MWF = METRICS
FIXED, VARIABLE = "miml-12ms", "miml-variable"
HIGH_SNR = [snr for snr in SNR_LEVELS if snr >= 80]
TRAINED_SNR = [snr for snr in HIGH_SNR if snr <= 200]
COMPARABLE = 0.1  # the paper gives no number for "comparable"
ABOUT = 0.05  # a gain that falls short of the paper's by less than this still counts


def fixed_echo_times(run: Reproduction) -> Section:
    found = _compare(run, (12, 12), _paper_models(run), run.retrained_pairs())
    near = [found.changes(name, FIXED, metric, HIGH_SNR) for metric in (MSE, MWF) for name in (MAIN, "p2t2-convfc")]
    excess = found.changes(VARIABLE, FIXED, MSE, HIGH_SNR)
    claims = [
        found.wins("At SNR 10 to 80, P2T2-FC has a lower MSE than fixed MIML (Table 4).", FIXED, MSE, [*TABLE_4]),
        found.wins("At SNR 10 to 80, it also has a lower MWF error (Table 5).", FIXED, MWF, [*TABLE_5]),
        Claim(
            "From SNR 80 up, both P2T2 models are comparable to fixed MIML (here: at most 10% worse).",
            "MSE: FC {}, ConvFC {}. MWF error: FC {}, ConvFC {}.".format(*map(span, near)),
            np.max(near) < COMPARABLE,
        ),
        Claim("From SNR 80 up, variable MIML errs over 50% more.", f"Its MSE is {span(excess)}.", min(excess) > 0.5),
    ]
    published = [
        _published_table(found, "Table 4: MSE of the distribution, mean ± SD", MSE, TABLE_4),
        _published_table(found, "Table 5: squared error of the MWF, mean ± SD", MWF, TABLE_5),
    ]
    method = f"{run.sizes.decays:,} decays of 20 echoes 12 ms apart, at each SNR. Training saw SNR 80 to 200."
    return _section("snr", "Unseen noise levels", method, found, claims, published)


def varying_echo_times(run: Reproduction) -> Section:
    found = _compare(run, VARYING_MS, _paper_models(run))
    claims, rows = [], []
    for metric, (theirs_variable, theirs_main, stated) in VARYING.items():
        gain, trained = (1 - found.ratio(MAIN, VARIABLE, metric, levels) for levels in (None, TRAINED_SNR))
        title, p = METRIC_TITLES[metric], found.p(VARIABLE, metric)
        claims.append(
            Claim(
                f"{title}: with varying echo times, P2T2-FC is about {stated:.0%} below variable MIML.",
                f"{-gain:+.0%} over all nine SNR levels, and {-trained:+.0%} over the three that training saw.",
                gain > stated - ABOUT and p < SIGNIFICANT,
            )
        )
        ours = [figure(found.mean(name, metric)) for name in (VARIABLE, MAIN, "default", "nnls")]
        rows.append([title, figure(theirs_variable), figure(theirs_main), *ours[:2], p_value(p), *ours[2:]])
    header = ["", "paper: variable MIML", "paper: P2T2-FC", VARIABLE, MAIN, "p", "default", "nnls"]
    method = f"{run.sizes.decays:,} decays at each SNR, with spacings spread evenly over 5 to 15 ms."
    overall = TextTable("Section 5.2.1: means over all SNR levels", header, rows)
    return _section("varying", "Varying echo times", method, found, claims, [overall])


def unseen_echo_times(run: Reproduction) -> Section:
    p2t2 = [run.p2t2("p2t2-fc", (10, 11)), run.p2t2("p2t2-convfc", (10, 11))]
    miml = [run.fixed_miml(10, as_shipped=False), run.variable_miml((10, 11))]
    found = _compare(run, (12, 15), p2t2 + miml)
    claims = []
    for metric in (MSE, WASSERSTEIN):
        best = min(found.mean(candidate.name, metric) for candidate in miml)
        changes = [found.mean(candidate.name, metric) / best - 1 for candidate in p2t2]
        claims.append(
            Claim(
                f"{METRIC_TITLES[metric]}: at unseen echo times, both P2T2 models beat both MIML models.",
                "Against the better MIML, over all SNR levels: FC {:+.0%}, ConvFC {:+.0%}.".format(*changes),
                max(changes) < 0,
            )
        )
    assert p2t2[0].network
    steps = p2t2[0].network.model.card.recipe.schedule.steps
    method = (
        f"The paper's four models, trained for {steps:,} steps at spacings of 10 "
        f"to 11 ms (fixed MIML at 10), on {run.sizes.decays:,} decays at each SNR with spacings of 12 to 15 ms. "
        "These are not unseen for the default network."
    )
    return _section("unseen", "Unseen echo times", method, found, claims, [])


def _paper_models(run: Reproduction) -> list[Candidate]:
    return [run.p2t2("p2t2-fc"), run.p2t2("p2t2-convfc"), run.fixed_miml(12), run.variable_miml()]


def _compare(
    run: Reproduction,
    spacing_ms: tuple[float, float],
    candidates: list[Candidate],
    retrained: Sequence[dict[str, Candidate]] = (),
) -> Comparison:
    design = design_from(snr_levels=SNR_LEVELS, seed=run.seed, spacing_ms=spacing_ms)
    simulated = cache(partial(simulate_decays, design, run.sizes.decays))

    def measured(candidate: Candidate) -> Errors:
        errors = measure(simulated(), candidate, run.progress)
        correlations = [[correlation(*pair)] for pair in zip(errors.pop("mwf"), errors.pop("true_mwf"), strict=True)]
        return errors | {"mwf_correlation": np.array(correlations)}

    def errors_of(candidate: Candidate) -> Errors:
        return run.errors(("decays", design, run.sizes.decays), candidate, partial(measured, candidate))

    return Comparison.of(SNR_LEVELS, errors_of, candidates + run.references(), retrained)


def _published_table(
    found: Comparison, title: str, metric: str, published: Mapping[float, tuple[tuple[float, float], ...]]
) -> TextTable:
    rows = []
    for snr, theirs in published.items():
        ours = [found.at(name, metric, [snr]) for name in (FIXED, MAIN, "default", "nnls")]
        cells = [f"{mean:.5f} ± {sd:.5f}" for mean, sd in (*theirs, *((each.mean(), each.std()) for each in ours))]
        rows.append([f"{snr:g}", *cells[:4], p_value(found.p(FIXED, metric, [snr])), *cells[4:]])
    return TextTable(title, ["SNR", "paper: fixed MIML", "paper: P2T2-FC", FIXED, MAIN, "p", "default", "nnls"], rows)


def _section(
    name: str, title: str, method: str, found: Comparison, claims: Sequence[Claim], tables: list[TextTable]
) -> Section:
    figures = {name: errors_by_snr(found.levels, found.errors)}
    return Section(title, method, claims, tables + found.tables(), figures, found.scores(name))
