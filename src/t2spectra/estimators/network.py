"""Estimation by a trained network."""

from dataclasses import replace
from functools import lru_cache

import msgspec
import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.protocol import Protocol
from t2spectra.core.settings import Settings
from t2spectra.core.spectrum import bins_up_to
from t2spectra.estimators.base import Decays
from t2spectra.estimators.features import NOISE_FEATURE, Features, features_for, pulse_knowledge
from t2spectra.estimators.models import Model
from t2spectra.physics.dictionary import folded
from t2spectra.physics.forward import SELECTIVITIES, forward_model, proton_density
from t2spectra.simulation.protocols import REFOCUSING_WIDTHS


class NetworkEstimator:
    def __init__(self, model: Model, protocol: Protocol, settings: Settings) -> None:
        recipe = model.card.recipe
        if objection := recipe.protocol.objection(protocol) or _objection_to_pulses(model, settings):
            raise InputError(
                f"The model '{recipe.name}' {objection}. Use --method nnls, which takes any protocol, keep other "
                "echoes with --echoes, or make a model with `t2spectra train`."
            )
        assert settings.myelin_cutoff_ms
        self.t2_ms = recipe.grid.values_ms
        self.chunk_size = 8192 if settings.device == "cpu" else 65_536
        card = msgspec.json.decode(msgspec.json.encode(model.card))
        self.identity = {"name": recipe.name, "t1_ms": recipe.protocol.t1_ms, "sha256": model.sha256, "card": card}
        self._session, self._protocol, self._settings = model.session, protocol, settings
        self._is_projected = recipe.network.architecture == "projected"
        self._knows_denoising = recipe.data.denoised_share > 0
        self._angles_deg = recipe.protocol.flip_angle_deg
        self._features = _features(model, protocol)
        self._pulses = pulse_knowledge(settings.slice_profile, settings.refocusing_width)
        self._cutoff = np.array([bins_up_to(self.t2_ms, settings.myelin_cutoff_ms) - 1])

    def __call__(self, decays: Decays) -> dict[str, np.ndarray]:
        given = self._as_trained(decays)
        features = self._features(given, self._pulses)
        outputs = self._run_projected(features) if self._is_projected else self._run_paper(features, decays)
        for name, known in (("flip_angle_deg", given.flip_angle_deg), ("noise", given.noise)):
            outputs[name] = np.where(np.isfinite(known), known, outputs[name])
        return outputs

    def _as_trained(self, decays: Decays) -> Decays:
        lowest, highest = self._angles_deg
        # A B1 value that the model was not trained for counts as a hole.
        known = (decays.flip_angle_deg >= lowest) & (decays.flip_angle_deg <= highest)
        kept = decays.noise_kept if self._knows_denoising else np.full_like(decays.noise, np.nan)
        return replace(decays, flip_angle_deg=np.where(known, decays.flip_angle_deg, np.nan), noise_kept=kept)

    def _run_projected(self, features: np.ndarray) -> dict[str, np.ndarray]:
        distribution, scalars, margins = self._session.run(None, {"features": features, "cutoffs": self._cutoff})
        angle, selectivity, log_noise = scalars.T
        if self._settings.slice_profile == "hard" or self._settings.refocusing_width:
            selectivity = np.full_like(angle, self._pulses[2])
        mwf = distribution @ (np.arange(len(self.t2_ms)) <= self._cutoff).astype(np.float32)
        return {
            "distribution": distribution,
            "mwf_low": (mwf - margins[:, 0]).clip(0, 1),
            "mwf_high": (mwf + margins[:, 1]).clip(0, 1),
            "flip_angle_deg": angle.clip(*self._angles_deg),
            "slice_selectivity": selectivity.clip(0, float(SELECTIVITIES[-1])),
            "noise": np.exp(log_noise + features[:, NOISE_FEATURE]),
        }

    def _run_paper(self, features: np.ndarray, decays: Decays) -> dict[str, np.ndarray]:
        """The paper's networks give the distribution alone; the angle and the noise follow from how well it fits."""
        (distribution,) = self._session.run(None, {"features": features})
        forward = forward_model(self._protocol, tuple(self.t2_ms), self.identity["t1_ms"], 180.0)
        angle = forward.best_angle_deg(distribution, decays.signal, self._angles_deg[0])
        hard = np.zeros_like(angle)
        predicted = np.abs(forward.decays(distribution, angle, hard))
        residual = decays.signal - predicted * proton_density(decays.signal, predicted)[:, None]
        noise = np.sqrt(np.square(residual).sum(1) / max(self._protocol.echoes - 4, 1))
        return {"distribution": distribution, "flip_angle_deg": angle, "slice_selectivity": hard, "noise": noise}


@lru_cache(maxsize=16)
def _features(model: Model, protocol: Protocol) -> Features:
    return features_for(model.card.recipe, protocol)


def _objection_to_pulses(model: Model, settings: Settings) -> str | None:
    trained = model.card.recipe.protocol
    if settings.slice_profile == "2d" and not trained.slice_share:
        return "is trained for hard pulses alone"
    if settings.slice_profile == "hard" and trained.slice_share == 1:
        return "is trained for slice-selective pulses alone"
    narrowest, widest = REFOCUSING_WIDTHS
    if settings.refocusing_width and not narrowest <= settings.refocusing_width <= widest:
        return f"is trained for refocusing widths of {narrowest:g} to {widest:g}, not {settings.refocusing_width:g}"
    if (settings.flip_angle_deg or settings.b1_unit) and model.card.recipe.network.architecture != "projected":
        return "cannot be told the flip angle"
    lowest, highest = trained.flip_angle_deg
    if settings.flip_angle_deg and not lowest <= folded(settings.flip_angle_deg) <= highest:
        return f"is trained for angles of {lowest:g} to {highest:g} degrees, not {settings.flip_angle_deg:g}"
    return None
