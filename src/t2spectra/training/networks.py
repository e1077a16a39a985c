"""The networks. Each takes features (voxels, inputs); the first thing it gives is the T2 distribution."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, silu

from t2spectra.estimators.card import Recipe

PAPER_WIDTH = 256
PAPER_SLOPE = 0.3
WHITENING_FLOOR = 1e-3  # about the variance of the noise, which is not worth enlarging


class Network(nn.Module):
    shift: Tensor
    scale: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.register_buffer("shift", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))

    def prepare_for(self, features: Tensor) -> None:
        """Before training, set what depends on the size of the inputs."""
        spread = features.std(0)
        self.shift.copy_(features.mean(0))
        self.scale.copy_(torch.where(spread > 1e-4, 1 / spread, 1))

    def standardised(self, features: Tensor) -> Tensor:
        return (features - self.shift) * self.scale


class ProjectedNetwork(Network):
    """The default network, for `features.Projection`."""

    def __init__(self, inputs: int, bins: int, width: int, layers: int) -> None:
        super().__init__(inputs)
        self.first = nn.Linear(inputs, width)
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(layers - 1))
        self.bins = nn.Linear(width, bins)
        self.extras = nn.Linear(width, 3 + 2 * bins)

    def forward(self, features: Tensor, cutoffs: Tensor, basis: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """The distribution; flip angle, slice selectivity and noise; and the margins of the 90% intervals.

        The noise is the log of its ratio to `features.NOISE_FEATURE`'s guess.
        Each cutoff is the last bin of a window. The margins below each window's fraction come first, then those above.
        With a `basis`, the features are given as `features.Projection.coordinates` in it, which is far less work.
        """
        # Standardising the weights rather than the inputs, and joining the small heads, saves passes over the voxels.
        weight = self.first.weight * self.scale
        bias = self.first.bias - weight @ self.shift
        if basis is not None:
            features, weight = features.T, weight @ basis.T
        state = silu(linear(features, weight, bias))
        for layer in self.hidden:
            state = silu(layer(state))
        rows = torch.cat([torch.arange(3, device=cutoffs.device), 3 + cutoffs, 3 + cutoffs + self.bins.out_features])
        extras = linear(state, self.extras.weight[rows], self.extras.bias[rows])
        angle, selectivity, log_noise = extras[:, :3].unbind(1)
        scalars = torch.stack([140 + 30 * angle, selectivity, log_noise], 1)
        return self.bins(state).softmax(1), scalars, (extras[:, 3:] - 3).clamp(max=0).exp()


class PaperNetwork(Network):
    """P2T2-FC and MIML; with `convolve`, P2T2-ConvFC, which first merges each echo with its time."""

    whitening: Tensor

    def __init__(self, inputs: int, bins: int, layers: int, convolve: bool = False) -> None:
        super().__init__(inputs)
        self.merge = nn.Conv1d(2, 1, kernel_size=1) if convolve else None
        sizes = [inputs // 2 if convolve else inputs] + [PAPER_WIDTH] * layers
        self.hidden = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(sizes))
        self.bins = nn.Linear(PAPER_WIDTH, bins, bias=False)
        self.register_buffer("whitening", torch.eye(sizes[0]))

    @torch.no_grad()
    def prepare_for(self, features: Tensor) -> None:
        """Echoes are so alike that what tells tissues apart is learnt slowly, unless they are also decorrelated.

        A linear layer follows, so the network can still express just what the paper's can.
        """
        super().prepare_for(features)
        # This start suits inputs of unit size. Raw echo times would saturate the softmax, so they keep PyTorch's.
        for layer in self.hidden:
            nn.init.orthogonal_(layer.get_parameter("weight"), nn.init.calculate_gain("leaky_relu", PAPER_SLOPE))
        if self.merge is not None:  # a random start could drown the signal in the echo times
            self.merge.load_state_dict({"weight": torch.tensor([[[1.0], [0.1]]]), "bias": torch.zeros(1)})
        variance, axes = torch.linalg.eigh(self._merged(features).T.cov())
        self.whitening.copy_(axes / (variance + WHITENING_FLOOR).sqrt())

    def forward(self, features: Tensor) -> tuple[Tensor]:
        state = self._merged(features) @ self.whitening
        for layer in self.hidden:
            state = nn.functional.leaky_relu(layer(state), PAPER_SLOPE)
        return (self.bins(state).softmax(1),)

    def _merged(self, features: Tensor) -> Tensor:
        state = self.standardised(features)
        return state if self.merge is None else self.merge(state.unflatten(1, (2, -1))).flatten(1)


def build_network(recipe: Recipe, inputs: int) -> Network:
    shape, bins = recipe.network, recipe.grid.bins
    if shape.architecture == "projected":
        return ProjectedNetwork(inputs, bins, shape.width, shape.layers)
    layers = 12 if shape.architecture == "p2t2-fc" else 6
    return PaperNetwork(inputs, bins, layers, convolve=shape.architecture == "p2t2-convfc")
