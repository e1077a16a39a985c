"""The paper's Table 2: the sizes of the networks, and their time for one slice."""

import math
import time
from dataclasses import replace

from t2spectra.core.scan import Scan
from t2spectra.paper.page import Claim, Section, TextTable
from t2spectra.paper.published import ARCHITECTURES, TIMED_SLICE
from t2spectra.paper.reproduction import Reproduction
from t2spectra.workflows.simulate import design_from, simulate_decays

REPEATS = 2  # the first also compiles and fills caches


def compare(run: Reproduction) -> Section:
    design = design_from(seed=run.seed)
    simulated = simulate_decays(design, min(math.prod(TIMED_SLICE), run.sizes.decays))
    scan = Scan(simulated.signal, simulated.echo_times_ms[0])
    parameters, rows = {}, []
    for candidate in (run.p2t2("p2t2-fc"), run.p2t2("p2t2-convfc"), run.fixed_miml(12), *run.references()):
        name, alone, times = candidate.name, replace(candidate, options=candidate.options | {"threads": 1}), []
        for repeat in range(REPEATS):
            run.progress(f"Timing {name}", repeat, REPEATS)
            start = time.process_time()
            alone.distributions(scan, None, design)
            times.append(time.process_time() - start)
        parameters[name] = candidate.network.model.card.parameters if candidate.network else 0
        seconds = min(times) * math.prod(TIMED_SLICE) / len(simulated.signal)
        count, gpu_seconds = ARCHITECTURES.get(name, (0, 0))
        cells = [f"{value:,}" if value else "" for value in (count, parameters[name], gpu_seconds)]
        rows.append([name, *cells, f"{seconds:.2f}"])
    counts = {name: f"{parameters[name]:,}" for name in ARCHITECTURES}
    claims = [
        Claim(
            "ConvFC has 349,699 parameters, and MIML 349,696.",
            f"{counts['p2t2-convfc']} and {counts['miml-12ms']}.",
            all(parameters[name] == ARCHITECTURES[name][0] for name in ("p2t2-convfc", "miml-12ms")),
        ),
        Claim(
            "P2T2-FC has 744,448 parameters.",
            f"{counts['p2t2-fc']}, with the 40 inputs that the paper describes. Its count is that for 20 inputs.",
            parameters["p2t2-fc"] == ARCHITECTURES["p2t2-fc"][0],
        ),
    ]
    header = ["", "paper: parameters", "parameters", "paper: GPU seconds", "CPU seconds"]
    method = "Times are for a whole fit of {} x {} decays of 20 echoes, on one thread.".format(*TIMED_SLICE)
    return Section("Architectures", method, claims, [TextTable("Table 2", header, rows)])
