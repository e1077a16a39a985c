"""Estimation by a trained network."""

from dataclasses import replace
from functools import lru_cache

import msgspec
import numpy as np

from t2spectra.core.calibration import MYELIN_SCATTER
from t2spectra.core.plan import Plan
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import HIGHEST_ANGLE_DEG, Physics, Pulses
from t2spectra.core.settings import MYELIN_CUTOFF_MS
from t2spectra.core.spectrum import bins_up_to, share_in
from t2spectra.estimators.base import Decays
from t2spectra.estimators.features import NOISE_FEATURE, Features, Projection, features_for, knowledge
from t2spectra.estimators.models import Model
from t2spectra.physics.forward import SELECTIVITIES, forward_model, proton_density
from t2spectra.physics.magnitude import channel_noise, without_floor
from t2spectra.simulation.protocols import REFOCUSING_WIDTHS

ALL_DIRECTIONS = 12  # a decay that was not denoised keeps its noise along as many as the spatial step has


class Network:
    def __init__(self, model: Model) -> None:
        self.model, self._recipe = model, model.card.recipe
        self.cutoffs_ms = self._recipe.windows.myelin_cutoff_ms, self._recipe.windows.free_water_cutoff_ms
        self.t2_ms = self._recipe.grid.values_ms
        self._takes_calibration = self._recipe.data.calibrated_share > 0
        self.takes_time_scale = self._takes_calibration and self.cutoffs_ms[0] == MYELIN_CUTOFF_MS

    def settle(self, plan: Plan) -> Plan:
        recipe = self._recipe
        return replace(plan, t1_ms=recipe.protocol.t1_ms).settle(
            "model",
            slice_profile={0.0: "hard", 1.0: "2d"}.get(recipe.protocol.slice_share),
            spatial=None if recipe.data.denoised_share else False,
            calibration=None if self._takes_calibration else "none",
        )

    def objection(self, plan: Plan) -> str | None:
        if reason := self.objection_to(plan.protocol.stretched(1 / plan.time_scale)) or self._objection_to_pulses(plan):
            return (
                f"The model '{self._recipe.name}' {reason}. Use --method nnls, which takes any protocol, keep other "
                "echoes with --echoes, or make a model with `t2spectra train`."
            )
        if plan.settings.calibration not in (None, "none") and not self._takes_calibration:
            return f"The model '{self._recipe.name}' is not trained to take a calibration. Drop --calibration."
        if plan.settings.slice_profile == "2d" and not self._recipe.protocol.slice_share:
            return (
                f"The model '{self._recipe.name}' is trained for hard pulses alone, and would miss most of the myelin "
                "in 2-D slices. Use the default model or, to go on regardless, give --slice-profile hard."
            )
        return None

    def objection_to(self, protocol: Protocol) -> str | None:
        return self._recipe.protocol.objection(protocol)

    def can_run(self, protocol: Protocol) -> bool:
        """Whether it is one of the paper's networks with this many inputs, whatever spacing it was trained for."""
        return self._recipe.network.architecture != "projected" and protocol.echoes == self._recipe.protocol.echoes[0]

    def _objection_to_pulses(self, plan: Plan) -> str | None:
        trained, settings = self._recipe.protocol, plan.settings
        if settings.slice_profile == "hard" and trained.slice_share == 1:
            return "is trained for slice-selective pulses alone"
        narrowest, widest = REFOCUSING_WIDTHS
        if (
            plan.origins.get("refocusing_width") == "given"
            and not narrowest <= (settings.refocusing_width or 0) <= widest
        ):
            return f"is trained for refocusing widths of {narrowest:g} to {widest:g}, not {settings.refocusing_width:g}"
        if (settings.flip_angle_deg or settings.b1_unit) and self._recipe.network.architecture != "projected":
            return "cannot be told the flip angle"
        lowest, highest = trained.flip_angle_deg
        if settings.flip_angle_deg and not lowest <= Pulses().canonical(settings.flip_angle_deg) <= highest:
            return f"is trained for angles of {lowest:g} to {highest:g} degrees, not {settings.flip_angle_deg:g}"
        return None

    def estimator(self, plan: Plan) -> "NetworkEstimator":
        return NetworkEstimator(self.model, plan)


class NetworkEstimator:
    """The network sees the scan with its times divided by the plan's time scale."""

    def __init__(self, model: Model, plan: Plan) -> None:
        recipe, settings, found, scale = model.card.recipe, plan.settings, plan.applied, plan.time_scale
        self.t2_ms = recipe.grid.values_ms * scale
        self.chunk_size = 16_384 if settings.device == "cpu" else 65_536
        self.identity = _identity(model) | {"t1_ms": plan.t1_ms}
        lowest, highest = recipe.protocol.flip_angle_deg
        self.angle_range_deg = lowest, highest if plan.physics.pulses.is_symmetric else HIGHEST_ANGLE_DEG
        self._is_selectivity_known = settings.slice_profile == "hard" or bool(settings.refocusing_width)
        self.has_rough_pulses = bool(found) or not self._is_selectivity_known
        self._session, self._plan = model.session, plan
        self._takes_coordinates = any(each.name == "basis" for each in model.session.get_inputs())  # from format 3
        self._knows_denoising = recipe.data.denoised_share > 0
        self._features = _features(
            model, plan.protocol.stretched(1 / scale), found and found.physics.stretched(1 / scale)
        )
        myelin = 1.0, np.inf
        if found and found.tissue_t2_ms:
            unsure = found.uncertainty["myelin_t2_ms"] / found.myelin_t2_ms
            myelin = found.myelin_t2_ms / scale, float(np.hypot(unsure, MYELIN_SCATTER))
        self._known = knowledge(settings.slice_profile, settings.refocusing_width, *myelin)
        self._cutoff = np.array([bins_up_to(self.t2_ms, (*plan.cutoffs_ms, MYELIN_CUTOFF_MS)[0]) - 1])

    def __call__(self, decays: Decays) -> dict[str, np.ndarray]:
        given = self._as_trained(decays)
        if isinstance(self._features, Projection):
            outputs = self._run_projected(self._features.coordinates(given), self._features.basis(self._known))
        else:
            outputs = self._run_paper(self._features(given, self._known), decays)
        noise = given.noise * given.scale / decays.scale
        for name, known in (("flip_angle_deg", decays.flip_angle_deg), ("noise", noise)):
            outputs[name] = np.where(np.isfinite(known), known, outputs[name])
        return outputs

    def _as_trained(self, decays: Decays) -> Decays:
        """It knows Rician decays, and denoised ones, which have no floor. Other noise is made to look like those."""
        coils = self._plan.noise.coils
        if not self._knows_denoising:
            return replace(decays, noise_kept=np.full_like(decays.noise, np.nan))
        if coils == 1 or np.isfinite(decays.noise_kept).any():
            return decays
        assert isinstance(self._features, Projection)  # no other network is trained on denoised decays
        noise = channel_noise(np.exp(self._features.coordinates(decays)[NOISE_FEATURE]), decays.signal, coils)
        noise = np.where(np.isfinite(decays.noise), decays.noise, noise).astype(np.float32)
        signal = without_floor(decays.signal, noise * np.float32(self._plan.noise.thermal_share), coils)
        peak, ones = signal.max(1).clip(1e-3), np.ones_like(noise)
        scaled = signal / peak[:, None], decays.scale * peak
        return Decays(*scaled, decays.flip_angle_deg, noise / peak, ALL_DIRECTIONS * ones, ones)

    def _run_projected(self, coordinates: np.ndarray, basis: np.ndarray) -> dict[str, np.ndarray]:
        inputs = {"coordinates": coordinates, "basis": basis}
        inputs = inputs if self._takes_coordinates else {"features": coordinates.T @ basis}
        distribution, scalars, margins = self._session.run(None, inputs | {"cutoffs": self._cutoff})
        angle, selectivity, log_noise = scalars.T
        if self._is_selectivity_known:
            selectivity = np.full_like(angle, self._known[2])
        mwf = share_in(distribution, slice(self._cutoff[0] + 1))
        return {
            "distribution": distribution,
            "mwf_low": (mwf - margins[:, 0]).clip(0, 1),
            "mwf_high": (mwf + margins[:, 1]).clip(0, 1),
            "flip_angle_deg": angle.clip(*self.angle_range_deg),
            "slice_selectivity": selectivity.clip(0, float(SELECTIVITIES[-1])),
            "noise": np.exp(log_noise + coordinates[NOISE_FEATURE]),
        }

    def _run_paper(self, features: np.ndarray, decays: Decays) -> dict[str, np.ndarray]:
        """The paper's networks give the distribution alone; the angle and the noise follow from how well it fits."""
        (distribution,) = self._session.run(None, {"features": features})
        forward = forward_model(self._plan.protocol, tuple(self.t2_ms), self._plan.physics)
        angle = forward.best_angle_deg(distribution, decays.signal, self.angle_range_deg)
        hard = np.zeros_like(angle)
        predicted = np.abs(forward.decays(distribution, angle, hard))
        residual = decays.signal - predicted * proton_density(decays.signal, predicted)[:, None]
        noise = np.sqrt(np.square(residual).sum(1) / max(self._plan.protocol.echoes - 4, 1))
        return {"distribution": distribution, "flip_angle_deg": angle, "slice_selectivity": hard, "noise": noise}


def _identity(model: Model) -> dict[str, object]:
    recipe, card = model.card.recipe, msgspec.json.decode(msgspec.json.encode(model.card))
    return {"name": recipe.name, "architecture": recipe.network.architecture, "sha256": model.sha256, "card": card}


@lru_cache(maxsize=16)
def _features(model: Model, protocol: Protocol, calibrated: Physics | None) -> Features:
    return features_for(model.card.recipe, protocol, calibrated)
