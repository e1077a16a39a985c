import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from truths import true_mwf, two_pools

from t2spectra import InputError
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import Physics, Pulses, SliceProfile
from t2spectra.estimators.card import load_recipe
from t2spectra.physics.dictionary import dictionary
from t2spectra.simulation.decays import Scanner, rician
from t2spectra.simulation.phantom import CSF, VENTRICLE_SLICE, WHITE, anatomy, brain_phantom
from t2spectra.simulation.pools import T2_MS
from t2spectra.simulation.protocols import ProtocolRange
from t2spectra.simulation.tissues import load_prior, prior_from

BROAD = load_prior("broad")
seeds = st.integers(0, 2**32)


def mass_between(pools, edges):
    below = stats.norm.cdf(edges, pools.t2_ms[..., None], pools.width_ms[..., None])
    return np.einsum("vp,vpb->vb", pools.fraction, np.diff(below))


@given(seeds)
def test_the_reference_is_the_binned_and_smoothed_mixture(seed):
    pools = BROAD.draw(40, np.random.default_rng(seed))
    binned = mass_between(pools, np.r_[-np.inf, (T2_MS[1:] + T2_MS[:-1]) / 2, np.inf])
    smooth = ndimage.uniform_filter1d(np.c_[binned[:, 0], binned], 3, mode="constant")[:, 1:]
    np.testing.assert_allclose(pools.fraction.sum(1), 1)
    np.testing.assert_allclose(pools.distribution(), smooth / smooth.sum(1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("myelin_ms", [8, 10, 20])
def test_myelin_at_the_end_of_the_grid_keeps_its_share(myelin_ms):
    assert true_mwf(two_pools([0.2], myelin_ms)) == pytest.approx(0.2, abs=1e-4)


@pytest.mark.parametrize("profile", [None, SliceProfile()])
def test_decays_match_a_dense_integral(profile, rng):
    protocol, pools, angles = Protocol(7, 11, tuple(range(1, 25))), BROAD.draw(30, rng), rng.uniform(90, 180, 30)
    edges = np.geomspace(0.5, 5000, 1500)
    trains = dictionary(protocol, np.sqrt(edges[1:] * edges[:-1]), angles, Physics(Pulses(profile)))
    expected = np.einsum("vt,vte->ve", mass_between(pools, edges), trains)
    np.testing.assert_allclose(Scanner(protocol).decays(pools, angles, profile), expected, atol=5e-4)


def test_noise_is_rician_and_seeded():
    noisy, again = (rician(np.full(20_000, 3.0), 2.0, np.random.default_rng(1)) for _ in range(2))
    assert np.array_equal(noisy, again)
    assert stats.kstest(noisy, stats.rice(1.5, scale=2).cdf).pvalue > 0.01


def test_the_papers_mixes_have_their_expected_myelin(rng):
    prior = load_prior("paper")
    mixes = np.repeat(np.arange(7), 4000)
    pools = prior.at(mixes, rng.random((3, len(mixes), prior.most_pools)))
    myelin = (pools.fraction * (pools.t2_ms <= 30)).sum(1).reshape(7, -1).mean(1)
    np.testing.assert_allclose(myelin, [1 / 3, 0.05 / 2, 0, 1 / 4, 1 / 4, 0.05 / 3, 0], rtol=0.04)


@pytest.mark.parametrize(
    ("pool", "mix", "named"),
    [
        ({"t2_ms": [30, 10], "width_ms": [1, 2]}, {"pools": ["a"]}, r"pools\.a.*t2_ms"),
        ({"t2_ms": [10, 30]}, {"pools": ["a"]}, "width_ms"),
        ({"t2_ms": [10, 30], "width_ms": [1, 2]}, {"pools": ["b"]}, r"mixes\.m\.pools.*'b'"),
        ({"t2_ms": [10, 30], "width_ms": [1, 2]}, {"pools": ["a"], "shares": 1}, "shares"),
    ],
)
def test_a_wrong_prior_names_its_field(pool, mix, named):
    with pytest.raises(InputError, match=named):
        prior_from({"pools": {"a": pool}, "mixes": {"m": mix}}, "mine.toml")


@given(seeds)
def test_a_model_accepts_every_protocol_that_it_draws(seed):
    accepted = load_recipe("default").protocol
    assert accepted.objection(accepted.draw(np.random.default_rng(seed))) is None


def test_a_range_that_starts_at_the_second_echo_draws_discarded_echoes(rng):
    accepted = ProtocolRange((16, 16), (10, 10), first_echo=(2, 2))
    assert {accepted.draw(rng) for _ in range(30)} == {Protocol.from_echo_times(10.0 * np.arange(2, 18))}


@pytest.mark.parametrize("part", [np.s_[:, :, VENTRICLE_SLICE], np.s_[50:100, 60:120, 85:105]])
def test_the_brain_phantom_has_its_myelin_in_white_matter(part, rng):
    labels = anatomy()[part]
    phantom = brain_phantom(labels, rng, lesions=5)
    myelin, tissue = phantom.pools.fraction[:, 0], labels[phantom.mask]
    assert np.median(myelin[tissue == WHITE]) == pytest.approx(0.19, abs=0.04)
    assert np.median(myelin[tissue == CSF]) < 0.015
    assert myelin[phantom.lesion].mean() < 0.09
