import numpy as np
import pytest
from scipy import ndimage
from truths import clean_image

from t2spectra import load
from t2spectra.core.protocol import Protocol
from t2spectra.spatial.floor import air_voxels
from t2spectra.spatial.survey import survey_noise

RADIUS = np.hypot(*(np.indices((90, 90)) - 45))
BRAIN = RADIUS < 32


def head(echoes, fluid=False):
    """A brain with a first echo of 1, inside a scalp that its mask leaves out."""
    protocol = Protocol.regular(echoes, 10)
    tissue = clean_image(0.15, protocol)
    image = (BRAIN + 0.3 * ((RADIUS > 34) & (RADIUS < 42)))[..., None] * tissue
    if fluid:
        image[RADIUS < 8] = clean_image(0, protocol, tissue_ms=1500.0)
    return image / tissue[0]


def sum_of_squares(image, noise, coils, rng):
    return np.float32(noise * np.sqrt(rng.noncentral_chisquare(2 * coils, (image / noise) ** 2)))


def survey(image, mask=BRAIN):
    rows = image[air_voxels(image[..., 0], mask)]
    return survey_noise(image[mask], mask, np.ones(3), Protocol.regular(image.shape[-1], 10), air=rows)


@pytest.mark.parametrize("coils", [1, 4, 16, 40])
@pytest.mark.parametrize(("echoes", "snr", "fluid"), [(20, 40, True), (20, 300, False), (56, 40, False), (8, 99, True)])
def test_air_tells_the_coils_although_the_noise_is_uneven(coils, echoes, snr, fluid, rng):
    noise = (1.2 - RADIUS / 100) / snr
    found = survey(sum_of_squares(head(echoes, fluid), noise[..., None], coils, rng))
    assert found.coils == pytest.approx(coils, rel=0.1)
    assert np.median(found.noise / noise[BRAIN]) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("coils", [1, 4, 16, 32])
@pytest.mark.parametrize(("echoes", "snr"), [(32, 50), (56, 200)])
def test_tissue_tells_them_if_the_background_was_blanked(coils, echoes, snr, rng):
    image = sum_of_squares(head(echoes), 1 / snr, coils, rng) * BRAIN[..., None]
    assert survey(image).coils == pytest.approx(coils, rel=0.2)


@pytest.mark.parametrize("coils", [1, 16])
def test_ghosts_and_a_faulty_echo_do_not_change_the_count(coils, rng):
    image = head(20, fluid=True)
    image = sum_of_squares(image + 0.04 * np.roll(image, 45, 0), 0.005, coils, rng)
    image[..., 14] *= 1.2
    assert survey(image).coils == pytest.approx(coils, rel=0.1)


@pytest.mark.parametrize("background", ["smoothed", "constant", "tissue", "fluid"])
def test_what_only_looks_like_the_air_of_many_coils_is_not_taken_for_it(background, rng):
    image = head(20)
    if background in ("tissue", "fluid"):
        image[~BRAIN] = 0.2 * image[45, 45] if background == "tissue" else 0.1
    image = sum_of_squares(image, 0.01, 1, rng)
    if background in ("smoothed", "constant"):
        image[~BRAIN] = ndimage.uniform_filter(image, (3, 3, 1))[~BRAIN] if background == "smoothed" else 0.01
    assert survey(image).coils == 1


def test_air_inside_the_mask_serves_as_well(rng):
    assert survey(sum_of_squares(head(20), 1 / 300, 16, rng), np.ones_like(BRAIN)).coils == pytest.approx(16, abs=1)


def test_air_shows_that_data_are_real_valued_although_no_decay_reaches_zero(rng):
    assert survey(np.float32(rng.normal(head(20), 0.005))).coils == 0


@pytest.mark.parametrize(("scanner", "least", "most"), [("siemens", 1, 1), ("philips", 1, 1), ("ge", 10, 20)])
def test_the_coils_of_real_phantoms(scanner, least, most, data):
    image = np.float32(load(data / "nist" / scanner).signal)
    assert least <= survey(image, image[..., 0] > 0.1 * image.max()).coils <= most
