"""Tissue priors: which water pools occur together, and in what amounts. The priors themselves are in `priors/`."""

from pathlib import Path
from typing import Any

import numpy as np

from t2spectra.simulation.pools import Pools
from t2spectra.simulation.schema import Positive, Range, Share, Table, checked, read_toml

PRIORS = Path(__file__).with_name("priors")


class Pool(Table, frozen=True):
    """A Gaussian in T2. Its mean is uniform (or `log`-uniform) in a range; so is its standard deviation.

    With a `spread`, it is a broad peak: two such Gaussians, each up to that far from the mean in log T2.
    """

    t2_ms: Range
    width_ms: Range | None = None
    relative_width: Range | None = None
    log: bool = False
    spread: Share = 0.0

    def check(self) -> None:
        if (self.width_ms is None) == (self.relative_width is None):
            raise ValueError("give either `width_ms` or `relative_width`")

    def at(self, along_t2: np.ndarray, along_width: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and width at these positions, from 0 to 1, in their ranges."""
        low, high = self.t2_ms
        t2 = low * (high / low) ** along_t2 if self.log else low + (high - low) * along_t2
        narrow, wide = self.width_ms or self.relative_width or (0, 0)
        return t2, (narrow + (wide - narrow) * along_width) * (1 if self.width_ms else t2)


class Mix(Table, frozen=True):
    """Fractions are Dirichlet(1, ...), but for pools with a uniform range in `fractions` or a factor in `scale`."""

    pools: list[str]
    share: Positive = 1.0
    fractions: dict[str, tuple[Share, Share]] = {}  # noqa: RUF012 - msgspec copies empty defaults
    scale: dict[str, Share] = {}  # noqa: RUF012

    def check(self) -> None:
        for name in (*self.fractions, *self.scale):
            if self.pools.count(name) != 1:
                raise ValueError(f"`fractions` or `scale` names '{name}', which must be once in `pools`")
        if not set(self.pools) - {*self.fractions, *self.scale}:
            raise ValueError("`pools` needs one that has no entry in `fractions` or `scale`, to take up the rest")
        if sum(high for _, high in self.fractions.values()) + max(self.scale.values(), default=0) > 1:
            raise ValueError("`fractions` can add up to more than 1")

    def fractions_at(self, uniform: np.ndarray) -> np.ndarray:
        """Fractions (voxels, pools) from uniform numbers of the same shape."""
        fraction = 1e-12 - np.log1p(-uniform)
        fraction /= fraction.sum(1, keepdims=True)
        free = np.array([name not in self.fractions and name not in self.scale for name in self.pools])
        for k, name in enumerate(self.pools):
            if name in self.fractions:
                low, high = self.fractions[name]
                fraction[:, k] = low + (high - low) * uniform[:, k]
            fraction[:, k] *= self.scale.get(name, 1)
        fraction[:, free] *= ((1 - fraction @ ~free) / (fraction @ free))[:, None]
        return fraction


class Prior(Table, frozen=True):
    pools: dict[str, Pool]
    mixes: dict[str, Mix]

    def check(self) -> None:
        if not self.mixes:
            raise ValueError("`mixes` is empty")
        for name, mix in self.mixes.items():
            if unknown := set(mix.pools) - set(self.pools):
                raise ValueError(f"`mixes.{name}.pools` names '{min(unknown)}', which is not in `pools`")

    @property
    def most_pools(self) -> int:
        return max(len(mix.pools) for mix in self.mixes.values())

    def choose(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The index of a mix for each voxel."""
        shares = np.array([mix.share for mix in self.mixes.values()])
        return rng.choice(len(shares), count, p=shares / shares.sum())

    def draw(self, count: int, rng: np.random.Generator) -> Pools:
        return self.at(self.choose(count, rng), rng.random((3, count, self.most_pools)))

    def at(self, mixes: np.ndarray, uniform: np.ndarray) -> Pools:
        """The pools that uniform numbers (fraction/mean/width, voxels, pools) stand for; smooth in those numbers."""
        (fraction, spread), (t2, width) = np.zeros((2, *uniform.shape[1:])), np.ones((2, *uniform.shape[1:]))
        for index, mix in enumerate(self.mixes.values()):
            if len(rows := np.flatnonzero(mixes == index)):
                own = uniform[:, rows, : len(mix.pools)]
                fraction[rows, : len(mix.pools)] = mix.fractions_at(own[0])
                for k, name in enumerate(mix.pools):
                    t2[rows, k], width[rows, k] = self.pools[name].at(own[1, :, k], own[2, :, k])
                    spread[rows, k] = self.pools[name].spread * own[2, :, k]
        if not any(pool.spread for pool in self.pools.values()):
            return Pools(fraction, t2, width)
        upper, factors = fraction * (spread > 0) / 2, np.exp(np.c_[-spread, spread])
        return Pools(np.c_[fraction - upper, upper], np.tile(t2, 2) * factors, np.tile(width, 2) * factors)


def load_prior(name_or_path: str | Path) -> Prior:
    """A shipped prior, "paper", "broad" or "scans", or a TOML file like those."""
    return prior_from(read_toml(name_or_path, PRIORS), name_or_path)


class _Included(Table, frozen=True):
    include: dict[str, Positive]


def prior_from(values: dict[str, Any], source: object) -> Prior:
    """`include = { name = share }` adds the mixes of another prior, which together take that share."""
    own: dict[str, Any] = {"pools": {}, "mixes": {}} | values
    included = checked({"include": own.pop("include", {})}, _Included, source).include
    for part, kind in (("pools", Pool), ("mixes", Mix)):
        if isinstance(own[part], dict):  # one by one, so that an error names the entry
            own[part] = {name: checked(entry, kind, f"{source}, {part}.{name}") for name, entry in own[part].items()}
    for name, share in included.items():
        other = load_prior(PRIORS / f"{name}.toml")
        total = sum(mix.share for mix in other.mixes.values())
        own["pools"] |= {f"{name}.{key}": pool for key, pool in other.pools.items()}
        for key, mix in other.mixes.items():
            own["mixes"][f"{name}.{key}"] = Mix(
                pools=[f"{name}.{pool}" for pool in mix.pools],
                share=share * mix.share / total,
                fractions={f"{name}.{pool}": limits for pool, limits in mix.fractions.items()},
                scale={f"{name}.{pool}": factor for pool, factor in mix.scale.items()},
            )
    return checked(own, Prior, source)
