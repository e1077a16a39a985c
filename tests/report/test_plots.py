from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

from t2spectra.core.errors import InputError
from t2spectra.fitting.regions import scalar_maps
from t2spectra.report.plots import plot_decay, plot_map, plot_spectrum


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_map_is_oriented_and_in_proportion(result, ax):
    assert plot_map(result, index=2, ax=ax, vmax=0.4) is ax
    np.testing.assert_array_equal(ax.images[0].get_array(), result.mwf[::-1, ::-1, 2].T)
    assert ax.get_aspect() == 2 and ax.images[0].get_clim() == (0, 0.4)
    assert min(ax.texts, key=lambda text: text.get_position()[0]).get_text() == "R"


def test_every_map_draws_with_its_unit(result):
    names = [*scalar_maps(result), "flags"]
    figure = Figure()
    pictures = {name: plot_map(result, name, ax=figure.add_subplot()).images[0] for name in names}
    figure.draw_without_rendering()
    assert pictures["ie_t2_ms"].get_cmap().name == "navia"
    assert pictures["ie_t2_ms"].colorbar.ax.get_ylabel() == "ms"


def test_a_region_is_its_mean_over_its_voxels(result, labels, ax):
    plot_spectrum(result, labels == 1, ax=ax, label="left")
    np.testing.assert_allclose(ax.lines[0].get_ydata(), result.distribution[labels == 1].mean(0), atol=1e-6)
    assert len(ax.lines) > 50 and ax.get_legend_handles_labels()[1] == ["left"]


def test_a_decay_is_fitted_and_measured(result, scan, ax):
    fitted, measured = plot_decay(result, (4, 5, 1), ax=ax).lines
    np.testing.assert_allclose(measured.get_ydata(), scan.signal[4, 5, 1], rtol=1e-6)
    np.testing.assert_allclose(fitted.get_ydata(), scan.signal[4, 5, 1], atol=4)
    assert len(plot_decay(replace(result, decays=None), ax=Figure().subplots()).lines) == 1


@pytest.mark.parametrize(
    ("plot", "arguments", "cause"),
    [
        (plot_map, ["mwf_low"], "no map 'mwf_low'"),
        (plot_map, ["mwf", 3], "no slice 3"),
        (plot_spectrum, [(0, 0, 1)], "No voxel was fitted"),
        (plot_spectrum, [(20, 0, 0)], "no voxel of maps"),
        (plot_spectrum, [(3, 3)], "no voxel of maps"),
        (plot_decay, [np.ones((20, 12, 3), int)], "boolean array"),
        (plot_decay, [np.ones((2, 2), bool)], "selection has shape"),
    ],
)
def test_refusals(result, plot, arguments, cause):
    with pytest.raises(InputError, match=cause):
        plot(result, *arguments)
