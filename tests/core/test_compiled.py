import errno
import subprocess
import sys

import numba
import pytest
from numba.core import caching

from t2spectra.cli import main
from t2spectra.core.compiled import kernel


def twice(number):
    return 2 * number


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def came_from_cache():
    compiled = kernel(twice)
    assert compiled(21) == 42
    return bool(compiled.stats.cache_hits)


DAMAGE = {
    "emptied": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "holed": lambda content: content[:60] + bytes(len(content) // 2) + content[60 + len(content) // 2 :],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_file_costs_one_compilation(suffix, damage, cache):
    assert not came_from_cache()
    (path,) = cache.rglob(f"*.{suffix}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert not came_from_cache()
    assert came_from_cache()


def test_a_change_to_the_code_that_kernels_share_costs_one_compilation(cache, monkeypatch):
    assert not came_from_cache()
    monkeypatch.setattr("t2spectra.core.compiled._shared_code_checksum", lambda: -1)
    assert not came_from_cache()
    assert came_from_cache()


def test_a_full_disk_costs_a_compilation_each_time(cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", full)
    assert not came_from_cache() and not came_from_cache()


def test_a_masked_fit_with_compiled_kernels_loads_none_of_scipys_subpackages(tmp_path):
    main(["simulate", "brain", "--slices", "145", "-o", str(tmp_path)])
    words = ["fit", "echoes.nii.gz", "--mask", "labels.nii.gz", "-o", "out", "--overwrite"]
    script = f"import sys, t2spectra.cli; assert t2spectra.cli.main({words}) == 0; print(*sys.modules)"
    for _ in range(2):  # the first may compile
        output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "t2spectra.calibration.find" in output
    assert not {"scipy.linalg", "scipy.ndimage", "scipy.optimize", "scipy.special"} & set(output.split())
