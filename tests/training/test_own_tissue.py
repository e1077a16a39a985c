"""Training for other tissue, from a recipe like the prostate example."""

import re
from pathlib import Path

import msgspec
import pytest

import t2spectra
from t2spectra.cli import main
from t2spectra.estimators import card
from t2spectra.simulation import protocols, tissues
from t2spectra.workflows.candidates import Candidate
from t2spectra.workflows.evaluate import evaluate
from t2spectra.workflows.simulate import design_from, simulate_decays

PROSTATE = (card.RECIPES / "prostate.toml").read_text()


def test_a_briefly_trained_prostate_model_beats_nnls_and_brings_its_windows(tmp_path):
    recipe, model = tmp_path / "gland.toml", tmp_path / "gland.onnx"
    recipe.write_text(PROSTATE.replace("20_000", "2_000") + "batch = 256\n")
    assert main(["train", str(recipe), "-o", str(model), "--steps", "300", "--threads", "1"]) == 0
    simulated = simulate_decays(design_from(recipe, snr_levels=[40]), 2000)
    network, nnls = evaluate(simulated, [Candidate.named(model), Candidate.named("nnls")])
    assert network["mwf_squared_error"] < nnls["mwf_squared_error"]
    assert network["distribution_mse"] < nnls["distribution_mse"]
    result = t2spectra.fit(simulated.signal, simulated.echo_times_ms[0], model=model)
    assert (result.plan.cutoffs_ms, result.t2_ms[0], result.mwf) == ((200,), 20, None)
    assert (result.luminal_water_fraction_low <= result.luminal_water_fraction + 1e-6).all()


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ("t2_ms = [300, 800]", "t2_ms = [800, 300]", r"pools\.lumen.*t2_ms"),
        ("t2_ms = [50, 140]", "t2_ms = 90", r"pools\.cells.*t2_ms"),
        ("[50, 140], relative_width = [0.03, 0.2]", "[50, 140]", r"pools\.cells.*width"),
        ('pools = ["cells"]', 'pools = ["cell"]', r"mixes\.stroma\.pools.*'cell'"),
        ("[0.05, 0.7]", "[5, 70]", r"mixes\.gland.*fractions"),
        ("spacing_ms", "spacing", r"spacing.*protocol"),
        ("echoes = [64, 64]\n", "", r"echoes.*protocol"),
        ("t1_ms = 1600", "t1_ms = -1", r"protocol\.t1_ms"),
        ("bins = 60", "bins = 'many'", r"grid\.bins"),
        ("up_to_ms = 200", "up_to_ms = 10", r"first window.*grid"),
        ("up_to_ms = 200", "", "up_to_ms"),
        ("[schedule]", "[schedul]", "schedul"),
        ("[grid]", "[grid", "line"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(old, new, field, tmp_path, capsys):
    assert old in PROSTATE
    (tmp_path / "mine.toml").write_text(PROSTATE.replace(old, new))
    assert main(["train", str(tmp_path / "mine.toml"), "-o", str(tmp_path / "mine.onnx")]) == 1
    assert re.search(rf"mine\.toml.*{field}", capsys.readouterr().err)


def test_the_manual_holds_the_example_and_every_field():
    manual = (Path(__file__).parents[2] / "docs" / "training.md").read_text()
    assert PROSTATE in manual
    tables = (card.Recipe, card.Grid, card.Cutoffs, card.Layers, card.Data, card.Schedule)
    for table in (*tables, protocols.ProtocolRange, tissues.Pool, tissues.Mix):
        for field in msgspec.structs.fields(table):
            assert re.search(rf"[`\[.]{field.name}[`\].]", manual), field.name
