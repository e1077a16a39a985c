import contextlib
import csv
import io
import shutil

import numpy as np
import pytest

from t2spectra.cli import main
from t2spectra.cli.reproduce import EXPERIMENTS
from t2spectra.core.errors import InputError
from t2spectra.core.scan import Acquisition, Scan
from t2spectra.estimators import models
from t2spectra.estimators.card import load_recipe
from t2spectra.paper import decays, experiments, images, reproduction
from t2spectra.paper.comparison import Comparison


def reproduce(folder, *words):
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as out:
        patch.setattr(reproduction, "QUICK", reproduction.Sizes(decays=240, phantoms=2, steps=2))
        patch.setattr(images, "PHANTOM_SLICES", (150, 151))
        patch.setattr(images, "VENTRICLE_SLICE", 145)
        patch.setattr("t2spectra.workflows.simulate.PROTOCOLS", 2)
        status = main(["reproduce", "--quick", "--threads", "1", "-o", *map(str, (folder, *words))])
    return status, out.getvalue()


def scores(folder):
    with (folder / "scores.tsv").open() as file:
        return {(row["experiment"], row["snr"], row["estimator"]): row for row in csv.DictReader(file, delimiter="\t")}


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Jane_Doe")
    main(["simulate", "brain", "--echoes", "32", "--echo-spacing", "10", "--slices", "145", "-o", str(folder)])
    return folder


@pytest.fixture(scope="module")
def finished(tmp_path_factory, scan):
    folder = tmp_path_factory.mktemp("paper")
    status, out = reproduce(folder, "--scan", scan / "echoes.nii.gz", "--labels", scan / "labels.nii.gz")
    assert status == 0
    return folder, out


def test_the_page_holds_every_experiment_and_the_papers_numbers(finished):
    folder, out = finished
    page = (folder / "report.html").read_text()
    figures = set(experiments.FIGURES)
    assert {path.stem for path in folder.glob("*.png")} == figures
    assert page.count("data:image/png") == len(figures)
    for text in ("744,448", "749,568", "0.00399 ± 0.00338", "0.06952 ± 0.17453", "0.00913", "Do not quote"):
        assert text in page
    assert "Jane_Doe" not in page
    assert "NOT reproduced: P2T2-FC has 744,448 parameters." in out
    assert tuple(experiments.EXPERIMENTS) == EXPERIMENTS


def test_the_scores_behave_as_noise_demands(finished):
    rows = scores(finished[0])
    for experiment in ("snr", "varying", "phantoms"):
        for name in ("p2t2-fc", "default", "nnls"):
            noisy, clean = (float(rows[experiment, snr, name]["mwf_squared_error"]) for snr in ("10", "80"))
            assert noisy > clean


def test_unseen_echo_times_are_unseen_and_training_is_equal(finished):
    recipes = [models.load_model(path).card.recipe for path in (finished[0] / "models").glob("*.onnx")]
    spacings = {recipe.name: recipe.protocol.spacing_ms for recipe in recipes}
    assert spacings == {"miml-10ms": (10, 10)} | dict.fromkeys(("p2t2-fc", "p2t2-convfc", "miml-variable"), (10, 11))
    assert len({recipe.schedule for recipe in recipes}) == 1


def test_a_second_run_measures_only_the_model_that_changed(finished, tmp_path, monkeypatch):
    folder = shutil.copytree(finished[0], tmp_path / "paper")
    shipped = shutil.copytree(models.SHIPPED, tmp_path / "shipped")
    shutil.copy(shipped / "miml-variable.onnx", shipped / "default.onnx")
    monkeypatch.setattr(models, "SHIPPED", shipped)
    monkeypatch.setattr("t2spectra.training.loop.train", None)
    measured, measure = [], decays.measure
    monkeypatch.setattr(decays, "measure", lambda *given: measured.append(given[1].name) or measure(*given))
    assert reproduce(folder, "--only", "unseen")[0] == 0
    assert measured == ["default"]
    before = scores(finished[0])
    assert {key[2] for key, row in scores(folder).items() if row != before[key]} == {"default"}


def test_a_claim_holds_only_if_it_does_at_every_level(rng):
    main_errors = rng.uniform(1, 2, (2, 500))
    rival = main_errors * [[1.2], [0.9]]
    found = Comparison([10, 20], {"p2t2-fc": {"mse": main_errors}, "miml": {"mse": rival}})
    assert found.wins("", "miml", "mse", [10]).holds
    claim = found.wins("", "miml", "mse", [10, 20])
    assert not claim.holds
    assert "-16.7% at 10, +11.1% at 20" in claim.ours


@pytest.mark.parametrize(("echoes", "spacing", "message"), [(12, 10, "at least 20"), (20, 25, "5 to 15")])
def test_a_scan_that_p2t2_cannot_take_is_refused_at_once(echoes, spacing, message, tmp_path, capsys):
    np.save(tmp_path / "scan.npy", np.ones((9, 9, 1)) * np.exp(-np.arange(echoes) / 9))
    assert reproduce(tmp_path / "out", "--scan", tmp_path / "scan.npy", "--echo-spacing", spacing)[0] == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("report.html", "of a fit", "other files"), ("reproduce.json", '{"format_version": 2}', "Upgrade")],
)
def test_other_folders_are_left_alone(name, content, message, tmp_path, capsys):
    (tmp_path / name).write_text(content)
    assert reproduce(tmp_path)[0] == 1
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == [content]


def test_a_high_field_scan_is_refused():
    scan = Scan(np.ones((9, 9, 20)), 10.0 * np.arange(1, 21), acquisition=Acquisition(field_strength_t=7))
    with pytest.raises(InputError, match="7 T"):
        images.RealScan.of(scan)


def test_retraining_takes_the_schedule_of_the_given_recipe(tmp_path, monkeypatch):
    recipes = []

    def train(recipe, path, **_):
        recipes.append(recipe)
        shutil.copy(models.SHIPPED / "miml-12ms.onnx", path)

    monkeypatch.setattr("t2spectra.training.loop.train", train)
    (tmp_path / "models").mkdir()
    preset = load_recipe("paper")
    reproduction.Reproduction(tmp_path, retrain=preset).fixed_miml(12)
    (recipe,) = recipes
    assert (recipe.schedule, recipe.data) == (preset.schedule, preset.data)
    assert (recipe.network.architecture, recipe.network.standardise) == ("miml", False)
    assert recipe.protocol == load_recipe("miml-12ms").protocol


def test_a_table_that_the_user_changed_is_refused_before_any_experiment(finished, tmp_path, monkeypatch, capsys):
    folder = shutil.copytree(finished[0], tmp_path / "paper")
    (folder / "scores.tsv").write_text("mine")
    monkeypatch.setattr(experiments, "EXPERIMENTS", None)
    assert reproduce(folder)[0] == 1
    assert "scores.tsv" in capsys.readouterr().err and (folder / "scores.tsv").read_text() == "mine"


def test_a_claim_holds_only_if_it_does_in_every_training(rng):
    errors = rng.uniform(1, 2, (1, 500))
    first, second = ({"p2t2-fc": {"mse": errors}, "miml": {"mse": errors * factor}} for factor in (1.25, 0.8))
    assert Comparison([10], first, [first]).wins("", "miml", "mse", [10]).holds
    claim = Comparison([10], first, [second]).wins("", "miml", "mse", [10])
    assert not claim.holds and "-20.0% to +25.0% at 10" in claim.ours


def test_further_trainings_differ_in_their_seed_alone_and_get_their_own_scores(tmp_path, monkeypatch):
    recipes = []

    def train(recipe, path, **_):
        recipes.append(recipe)
        shutil.copy(models.SHIPPED / f"{recipe.name.partition('-seed')[0]}.onnx", path)

    monkeypatch.setattr("t2spectra.training.loop.train", train)
    (tmp_path / "models").mkdir()
    found = decays.fixed_echo_times(reproduction.Reproduction(tmp_path, reproduction.Sizes(240, 2, None), trainings=3))
    assert [recipe.data.seed for recipe in recipes] == [1, 1, 2, 2]
    for recipe in recipes:
        shipped = models.load_model(recipe.name.partition("-seed")[0]).card.recipe
        assert (recipe.schedule, recipe.network, recipe.protocol) == (
            shipped.schedule,
            shipped.network,
            shipped.protocol,
        )
    assert {"p2t2-fc-seed1", "miml-12ms-seed2"} < {row["estimator"] for row in found.scores}
    assert "in all 3 trainings" in found.claims[0].ours
