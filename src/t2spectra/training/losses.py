"""What training minimises."""

import torch
from torch import Tensor, nn

from t2spectra.core.spectrum import bins_up_to
from t2spectra.estimators.card import Recipe
from t2spectra.estimators.features import NOISE_FEATURE
from t2spectra.training.networks import Network, ProjectedNetwork

PAPER_MSE_WEIGHT = 1e5
TAIL = 0.05  # on each side of the 90% interval
NEGLIGIBLE = 0.002  # as a fraction of the water
CUTOFFS_PER_STEP = 9
VALIDATION_SPREAD = 0.15


def wasserstein_ms(estimate: Tensor, truth: Tensor, t2_ms: Tensor) -> Tensor:
    return (estimate - truth).cumsum(1)[:, :-1].abs() @ t2_ms.diff()


def paper_loss(estimate: Tensor, truth: Tensor, t2_ms: Tensor) -> Tensor:
    """The paper's equation 8."""
    return wasserstein_ms(estimate, truth, t2_ms).mean() + PAPER_MSE_WEIGHT * (estimate - truth).square().mean()


def pinball(error: Tensor, quantile: Tensor | float) -> Tensor:
    """Least, on average, where `error` (truth minus estimate) is negative with this probability."""
    return quantile * error + (-error).relu()


def _tails(fraction: Tensor, below: Tensor, above: Tensor) -> tuple[Tensor, Tensor]:
    """The chance of a miss on each side. An interval that starts at 0 can only miss above, and likewise at 1."""
    return TAIL * (1 + (fraction + above > 1 - NEGLIGIBLE)), TAIL * (1 + (fraction - below < NEGLIGIBLE))


class Objective:
    """A recipe's loss, and the scores that go on its card."""

    def __init__(self, recipe: Recipe, device: str) -> None:
        t2_ms = recipe.grid.values_ms
        self._t2_ms = torch.tensor(t2_ms, dtype=torch.float32, device=device)
        self._myelin_bin = bins_up_to(t2_ms, recipe.windows.myelin_cutoff_ms) - 1
        self._times_ms = self._t2_ms[:: max(len(t2_ms) // 12, 1)] / 3
        self._exponentials = (-self._times_ms / self._t2_ms[:, None]).exp()
        self._is_paper = recipe.schedule.loss == "paper"
        self._lead_in_steps = recipe.schedule.lead_in * recipe.schedule.steps

    def __call__(
        self, network: Network, batch: dict[str, Tensor], step: int | None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """`step` is None for the validation set."""
        # The interval is learnt at the model's own cutoff in every step, and at the other bins in turn.
        bins = torch.arange(len(self._t2_ms), device=self._t2_ms.device)
        others = ((step or 0) + bins[:CUTOFFS_PER_STEP] * len(bins) // CUTOFFS_PER_STEP) % len(bins)
        cutoffs = torch.cat([bins[self._myelin_bin, None], others])
        inputs = (batch["features"], cutoffs) if isinstance(network, ProjectedNetwork) else (batch["features"],)
        estimate, *rest = network(*inputs)
        truth = batch["distribution"]
        difference = truth - estimate
        windows = (bins[:, None] <= cutoffs).float()
        window_error = difference @ windows
        scores = {"distribution_mse": difference.square().mean(), "mwf_mse": window_error[:, 0].square().mean()}
        is_paper = self._is_paper and (step is None or step >= self._lead_in_steps)
        if is_paper:
            loss = paper_loss(estimate, truth, self._t2_ms)
        else:
            loss = -(truth * (estimate + 1e-9).log()).sum(1).mean() + 200 * scores["distribution_mse"]
        if not rest:
            return loss + (0 if is_paper else 30 * scores["mwf_mse"]), scores

        scalars, margins = rest
        below, above = margins.chunk(2, 1)
        # Errors count relative to the interval, or clean decays would carry no weight beside noisy ones. The
        # weight depends on the input alone, so the best answers are still the posterior mean and its quantiles.
        # Validation compares networks, so there the weight is fixed: it would reward the one with wider intervals.
        spread = VALIDATION_SPREAD if step is None else (below + above).detach() + 0.02
        relative = (window_error / spread).square()
        loss = loss + 3 * relative[:, 0].mean() + 1.5 * relative[:, 1:].mean()
        loss = loss + 0.15 * self._decay_mismatch(estimate, truth, batch).mean()
        error = window_error.detach()
        lower_tail, upper_tail = (TAIL, TAIL) if step is None else _tails(estimate.detach() @ windows, below, above)
        missed = pinball(error + below, lower_tail) + pinball(error - above, 1 - upper_tail)
        loss = loss + 2 * (missed / spread).mean()
        off = (scalars - batch["scalars"]).abs().mean(0)
        scores["flip_angle_error_deg"] = off[0]
        scores["interval_coverage"] = ((error >= -below - 1e-3) & (error <= above + 1e-3))[:, 0].float().mean()
        return loss + off[0] / 60 + off[1] / 4 + off[2] / 8, scores

    def _decay_mismatch(self, estimate: Tensor, truth: Tensor, batch: dict[str, Tensor]) -> Tensor:
        """Holds the estimate to the decay within the measured times, as closely as the noise allows."""
        first, last = batch["train_ms"].T[:, :, None]
        measured = (self._times_ms >= first) & (self._times_ms <= last)
        ours, true = (distribution @ self._exponentials * measured for distribution in (estimate, truth))
        ours, true = (nn.functional.normalize(decay, eps=1e-6) for decay in (ours, true))
        variance = (2 * batch["features"][:, NOISE_FEATURE]).exp() + 0.002**2
        return ((ours - true).square().sum(1) / variance).log1p()
