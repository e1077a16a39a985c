import csv
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from t2spectra.cli import main
from t2spectra.core.calibration import Calibration
from t2spectra.core.errors import InputError
from t2spectra.core.question import Candidate, Question
from t2spectra.core.tissue import BRAIN, load_tissue
from t2spectra.fitting.fit import fit
from t2spectra.simulation.subjects import Visit, draw_subject
from t2spectra.workflows.planning import study
from t2spectra.workflows.planning.forecast import Prospect
from t2spectra.workflows.planning.power import DESIGNS
from t2spectra.workflows.planning.rehearse import Rehearsal, draw_setting, rehearse, scan_of
from t2spectra.workflows.planning.study import plan_study, settled

QUESTION = settled(Question(), BRAIN)
UNSURE = dict.fromkeys(["mwf", "first_echo_gain", "later_ratio", "t1_ms", "myelin_t2_ms"], 0.01)
SCANNER = Calibration(10, 10, {1: 1.04}, 0.9, None, 300, 3000, 70, 15, 1, UNSURE, 0.001)


def prospect(scatters, slope=1.0, verdict="good", **asked):
    rehearsals = tuple(Rehearsal(0, 0.02, 0.01, 0.01, scatter, slope, verdict) for scatter in scatters)
    return Prospect(Candidate(), replace(QUESTION, **asked), rehearsals)


def test_a_rehearsal_foretells_separate_fits():
    candidate, question = Candidate(16, 10, 60), replace(QUESTION, effect_percent=-40, region_voxels=30)
    # A scanner with even pulses. Where the flip angle is ambiguous, three visits are too few to pin a scatter.
    setting = draw_setting(candidate, BRAIN, question, 1)
    foretold = rehearse(candidate, setting, question, 0, threads=1)
    before, after = setting.subject, setting.subject.changed(0.6, setting.changed)
    maps, calibration = [], None
    for seed, subject in [(0, before), (1, before), (2, before), (2, after)]:
        scan, mask = scan_of([Visit(subject, seed)], candidate, setting.hardware)
        result = fit(scan, mask=mask, calibration=calibration, threads=1)
        maps.append(result.voxels["mwf"])
        calibration = calibration or result.calibration
    same = np.array(maps[:3])
    assert np.median(result.voxels["snr"][before.studied]) == pytest.approx(60, rel=0.1)
    assert foretold.voxel_scatter == pytest.approx(same[:, before.studied].var(0, ddof=1).mean() ** 0.5, rel=0.25)
    assert foretold.region_scatter == pytest.approx(
        same[:, setting.regions].mean(2).var(0, ddof=1).mean() ** 0.5, rel=0.4
    )
    moved = (maps[3] - maps[2])[setting.changed].mean() / (after.truth - before.truth)[setting.changed].mean()
    assert foretold.slope == pytest.approx(moved, abs=0.15)


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design.name)
def test_a_planned_group_has_its_power(design):
    count = prospect([0.006] * 3, slope=0.5).people(design, -10)[0]
    rng = np.random.default_rng(0)

    def measured(change):
        level = rng.normal(0.12, 0.18 * 0.12, (count, 4000))
        visits = [
            0.5 * rng.normal(level + step, 0.03 * 0.12) + rng.normal(0, 0.006, level.shape) for step in (0, change)
        ]
        return visits[1] - visits[0] * design.is_repeated

    test = (
        stats.ttest_1samp(measured(-0.012), 0) if design.groups == 1 else stats.ttest_ind(measured(-0.012), measured(0))
    )
    assert np.mean(test.pvalue < 0.05) == pytest.approx(0.81, abs=0.025)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(DESIGNS), st.floats(0.01, 1e4), st.floats(1e-9, 0.2), st.floats(0.5, 0.999))
def test_a_group_is_the_smallest_that_will_do(design, size, alpha, power):
    count = design.people(size, alpha, power)
    by_normal = design.groups * ((stats.norm.isf(alpha / 2) + stats.norm.ppf(power)) / size) ** 2
    if count is None:
        assert by_normal > 999_000
    else:
        assert 0.999 * by_normal <= count <= 1.001 * by_normal + 30
        assert design.power(count, size, alpha) >= power
        assert count == 2 or design.power(count - 1, size, alpha) < power


def test_the_range_holds_the_truth_nine_times_in_ten():
    rng = np.random.default_rng(0)
    truth = 100 * 0.005 * np.exp(0.25**2) / 0.12  # the root mean square of a log-normal
    plans = [prospect(0.005 * rng.lognormal(0, 0.25, 6), between_visits_percent=0) for _ in range(400)]
    assert np.mean([plan.visit_percent[1] <= truth <= plan.visit_percent[2] for plan in plans]) == pytest.approx(
        0.9, abs=0.06
    )


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        (prospect([0.001] * 3, effect_percent=-30), "Yes, even in one person"),
        (prospect([0.01] * 3), "Not in one person"),
        (prospect([0.001, 0.002, 0.004], between_visits_percent=0), "Perhaps"),
        (prospect([0.001] * 3, slope=-0.2), "No. The fit hardly follows"),
        (prospect([0.001] * 3, verdict="poor"), "3 of 3 simulated fits were judged poor"),
    ],
)
def test_the_answer_follows_the_figures(plan, words):
    assert words in plan.answer()


@pytest.mark.parametrize(
    ("tissue", "measure", "baseline"),
    [
        ("brain", "mwf", 0.2),
        ("prostate", "luminal_water_fraction", 0.3),
        ("muscle", "water_t2_ms", 28),
        ("muscle", "fat_fraction", 0.2),
        ("any", "geometric_mean_t2_ms", 90),
    ],
)
def test_a_subject_changes_only_where_and_as_asked(tissue, measure, baseline):
    rng = np.random.default_rng(1)
    before = draw_subject(load_tissue(tissue), measure, baseline, rng)
    (rows,) = before.regions(1, 50, rng)
    after = before.changed(0.8, rows)
    assert before.truth[before.studied].mean() == pytest.approx(baseline)
    assert before.studied[rows].all()
    assert after.truth == pytest.approx(before.truth * np.where(np.isin(range(len(before.truth)), rows), 0.8, 1))
    assert after.pools.fraction.sum(1) == pytest.approx(1)


@pytest.mark.parametrize(("tissue", "protocol"), [("muscle", "12x9"), ("prostate", "16x30")])
def test_other_tissue_is_followed_by_its_own_fit(tissue, protocol):
    question, candidate = settled(Question(), load_tissue(tissue)), Candidate.written(protocol)
    found = rehearse(candidate, draw_setting(candidate, load_tissue(tissue), question, 0), question, 0, tissue=tissue)
    assert found.slope == pytest.approx(1, abs=0.3)
    assert found.region_scatter < found.voxel_scatter < 0.15 * question.baseline


def test_a_calibration_sets_the_scanner():
    hardware = draw_setting(Candidate(), BRAIN, QUESTION, 0, SCANNER).hardware
    assert (hardware.physics, hardware.first_echo_gain) == (SCANNER.physics, 1.04)


@pytest.mark.parametrize("text", ["20x12,2d,snr=80", "20 X 12 ms, SNR 80, 2-D", "20x12.0,snr:80,2D"])
def test_a_protocol_is_read_as_people_write_it(text):
    assert Candidate.written(text) == Candidate(20, 12, 80, "2d")


@pytest.mark.parametrize(
    ("protocols", "options", "words"),
    [
        ("32", {}, "no protocol"),
        (32, {}, "no protocol"),
        ("32x10,2d,3d", {}, "no protocol"),
        ("32x0.01", {}, "spacing_ms"),
        ("99999x10", {}, "3 to 256"),
        ([], {}, "0 protocols"),
        ("32x10", {"effect_percent": -0.1}, "a tenth is -10"),
        ("32x10", {"baseline": 12}, "12% is 0.12"),
        ("32x10", {"power": 80}, "0.5 to 0.999"),
        ("32x10", {"region_voxels": float("nan")}, "whole number"),
        ("32x10", {"measure": "fat_fraction"}, "It has: mwf"),
        ("32x10", {"efect": 3}, "no option 'efect'"),
        ("32x10,2d", {"like": SCANNER}, "3-D sequence"),
        ("32x90", {"threads": 1}, "32 x 90 ms, 3-D, SNR 100 cannot be fitted"),
    ],
)
def test_bad_requests_are_refused(protocols, options, words):
    with pytest.raises(InputError, match=words):
        plan_study(protocols, **options)


def test_the_command_answers_and_saves_beside_a_users_files(tmp_path, capsys, monkeypatch):
    def quick(candidate, *_, **__):
        return Rehearsal(0.001, 0.02, 0.01, 0.01, 0.3 / candidate.snr, 0.8, "good")

    monkeypatch.setattr(study, "rehearse", quick)
    words = ["plan", "20x10", "--snr", "50", "200", "--effect", "-20", "--scanners", "3", "-o", str(tmp_path)]
    assert main(words) == 0
    assert "myelin water fraction fall by 20%" in capsys.readouterr().out
    noisy, clean = csv.DictReader((tmp_path / "plan.tsv").read_text().splitlines(), delimiter="\t")
    assert (noisy["snr"], noisy["region_scatter"], clean["region_scatter"]) == ("50", "0.006", "0.0015")
    assert int(noisy["people_paired"]) > int(clean["people_paired"])
    assert (tmp_path / "plan.png").read_bytes().startswith(b"\x89PNG")

    assert main(words) == 1
    assert "--overwrite" in capsys.readouterr().err
    (tmp_path / "plan.tsv").write_text("my notes")
    assert main([*words, "--overwrite"]) == 1
    assert (tmp_path / "plan.tsv").read_text() == "my notes"
