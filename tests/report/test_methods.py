import re
from dataclasses import replace

import pytest

from t2spectra.core.layer import Layer
from t2spectra.core.plan import Plan
from t2spectra.core.settings import RULES, Settings
from t2spectra.fitting.regions import measure_regions
from t2spectra.report.methods import methods


def written(result, architecture="projected", **options):
    estimator = result.estimator | {"architecture": architecture}
    settings = Settings(myelin_cutoff_ms=25, free_water_cutoff_ms=200, **options)
    return methods(replace(result, plan=Plan(settings, result.protocol), estimator=estimator))


def test_every_citation_is_listed_and_no_other(result):
    for options in (
        {"spatial": True, "degibbs": True},
        {"architecture": "miml"},
        {"method": "nnls", "slice_profile": "hard"},
    ):
        text, references = written(result, **options)
        cited = re.findall(r"[(;] ?([\w-]+)[^();]*, (\d{4})", text)
        assert sorted(cited) == sorted((entry.split()[0], re.search(r"(\d{4});", entry)[1]) for entry, _ in references)


def test_it_tells_only_of_what_was_done(result):
    text, _ = written(result, method="nnls", slice_profile="hard", flip_angle_deg=150)
    assert all(part in text for part in ("32 echoes", "10 ms apart", "up to 25 ms", "fixed at 150", "hard pulses"))
    assert not any(part in text for part in ("denoised", "Gibbs", "network", "interval", "Region"))


@pytest.mark.parametrize("source", ["labels", "tissues", "atlas"])
def test_only_an_atlas_tells_of_the_template(result, labels, source):
    text, _ = methods(result, measure_regions(result, [Layer(source, labels, {})]))
    assert ("template" in text, "segmented" in text) == (source == "atlas", source == "tissues")


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_is_described(result, rule):
    text, _ = written(result, method="nnls", regularization=rule, weight=0.1 if rule == "fixed" else None)
    assert ("whose weight was" in text) == (rule != "none")
