"""Plan a study, and save the plan."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import asdict, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from t2spectra.core.calibration import Calibration
from t2spectra.core.errors import InputError
from t2spectra.core.parallel import Progress, in_threads, no_progress
from t2spectra.core.paths import expanded
from t2spectra.core.question import FIT_OPTIONS, Candidate, Question
from t2spectra.core.settings import Settings
from t2spectra.core.tissue import Tissue
from t2spectra.fitting.plan import tissue_of
from t2spectra.io.destination import Destination
from t2spectra.io.results.calibration import read_calibration
from t2spectra.io.tsv import write_table
from t2spectra.simulation.subjects import MOST_FRACTION, measures_of, usual_value
from t2spectra.workflows.planning.forecast import Forecast, Prospect
from t2spectra.workflows.planning.rehearse import Rehearsal, draw_setting, rehearse

MOST_CANDIDATES = 30
TABLE, PICTURE, RECORD = "plan.tsv", "plan.png", "plan.json"
# Percent between people, and between visits. docs/planning.md has the sources for myelin; the others are assumed.
OF_MYELIN, OF_FRACTIONS, OF_T2 = (18.0, 3.0), (30.0, 5.0), (5.0, 2.0)


def plan_study(
    protocols: str | Candidate | Iterable[str | Candidate],
    *,
    like: Calibration | str | PathLike[str] | None = None,
    output: str | PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
    **options: Any,
) -> Forecast:
    """What each protocol can show, and in how many people, by fitting simulated scans from imperfect scanners.

    A protocol is written as "32x10" or "20x12,2d,snr=80". `like` is a calibration, whose pulses, T1 and first echo
    every simulated scanner then has. `options` are the fields of `Question`, and `tissue`, `method`, `model`,
    `spatial` and `threads` as for `fit`. With `output`, the table and the figure are saved in that folder.
    """
    names = [field.name for field in fields(Question)]
    if unknown := options.keys() - {*names, *FIT_OPTIONS}:
        raise InputError(f"A plan has no option {min(unknown)!r}. It has: {', '.join([*names, *FIT_OPTIONS])}.")
    fitting = {name: options.pop(name) for name in FIT_OPTIONS if name in options}
    settings = Settings(**fitting)
    tissue, candidates = tissue_of(settings), _candidates(protocols)
    question = settled(Question(**options), tissue)
    scanner = like if like is None or isinstance(like, Calibration) else read_calibration(expanded(Path(like)))
    if scanner and any((each.dimensions == "2d") != bool(scanner.slice_pulses) for each in candidates):
        kind = "2d" if scanner.slice_pulses else "3d"
        raise InputError(f"The calibration is of a {kind[0]}-D sequence. Plan only such protocols, as in 32x10,{kind}.")

    def work(job: tuple[int, Candidate]) -> Rehearsal:
        number, candidate = job
        setting = draw_setting(candidate, tissue, question, number, scanner)
        try:
            return rehearse(candidate, setting, question, number, **fitting | {"threads": 1})
        except InputError as error:
            raise InputError(f"{candidate} cannot be fitted. {error}") from error

    home = None if output is None else Destination(expanded(Path(output)), RECORD, "plan", overwrite=overwrite)
    with home.held([TABLE, PICTURE]) if home else nullcontext():
        # Scanner by scanner, so that a protocol that cannot be fitted is met early.
        jobs, done = [(number, each) for number in range(question.scanners) for each in candidates], []
        for rehearsal in in_threads(work, jobs, settings.threads):
            done.append(rehearsal)
            progress("Fitting simulated scans", len(done), len(jobs))
        prospects = [Prospect(each, question, tuple(done[k :: len(candidates)])) for k, each in enumerate(candidates)]
        forecast = Forecast(question, tissue.name, prospects)
        if home:
            recorded = {name: settings.recorded()[name] for name in FIT_OPTIONS}
            record = {"question": asdict(question), "settings": recorded, "like_a_calibration": bool(scanner)}
            with home.writing(record | {"answers": [each.answer() for each in prospects]}) as staging:
                write_table(staging / TABLE, forecast.table())
                forecast.figure().savefig(staging / PICTURE, dpi=110)
    return forecast


def _candidates(protocols: str | Candidate | Iterable[str | Candidate]) -> list[Candidate]:
    listed = [protocols] if isinstance(protocols, str) or not isinstance(protocols, Iterable) else protocols
    found = list(dict.fromkeys(each if isinstance(each, Candidate) else Candidate.written(each) for each in listed))
    if not 1 <= len(found) <= MOST_CANDIDATES:
        raise InputError(f"There are {len(found)} protocols to plan. Give 1 to {MOST_CANDIDATES}.")
    return found


def settled(question: Question, tissue: Tissue) -> Question:
    """With the tissue's defaults for all that is open."""
    measures = measures_of(tissue)
    measure = (question.measure or measures[0]).lower()
    if measure not in measures:
        raise InputError(f"The tissue '{tissue.name}' has no {measure!r} to plan for. It has: {', '.join(measures)}.")
    is_t2 = measure.endswith("_ms")
    people, visits = OF_MYELIN if measure == "mwf" else OF_T2 if is_t2 else OF_FRACTIONS
    defaults: dict[str, Any] = {
        "baseline": usual_value(tissue, measure, question.time_scale),
        "effect_percent": 10.0 if tissue.name == "muscle" else -10.0,
        "between_people_percent": people,
        "between_visits_percent": visits,
    }
    values = {name: value for name, value in defaults.items() if getattr(question, name) is None}
    question = replace(question, measure=measure, **values)
    assert question.baseline and question.effect_percent
    least, most = sorted([question.baseline, question.baseline * (1 + question.effect_percent / 100)])
    if is_t2 and least < 2:
        raise InputError(f"The baseline and the effect take {measure} to {least:g}. Give a T2 in ms, of 2 or more.")
    if not is_t2 and most > MOST_FRACTION:
        raise InputError(
            f"The baseline and the effect take {measure} to {most:g}. Give a fraction that stays under "
            f"{MOST_FRACTION}: 12% is 0.12."
        )
    return question
