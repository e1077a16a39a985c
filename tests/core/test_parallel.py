import math
import threading
import warnings

import numpy  # noqa: F401 (loads BLAS)
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from t2spectra.core import parallel
from t2spectra.core.parallel import cpu_quota, even_chunks, in_threads, meanwhile, thread_count, warnings_ignored


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_jobs_that_overlap_give_blas_its_threads_back():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first, second = in_threads(abs, [1, 2]), in_threads(abs, [3, 4])
        assert (next(first), next(second), list(first)) == (1, 3, [2])
        assert blas_threads() <= {1}
        assert list(second) == [4]
        assert blas_threads() == before


@given(st.integers(0, 40), st.integers(1, 5))
def test_results_come_in_order_and_items_are_drawn_only_a_little_ahead(count, threads):
    drawn = []
    results = in_threads(str, (drawn.append(number) or number for number in range(count)), threads)
    ahead = [(text, len(drawn) - int(text) - 1) for text in results]
    assert [text for text, _ in ahead] == [str(number) for number in range(count)]
    assert all(lead <= 3 * (threads - 1) for _, lead in ahead)


@given(st.integers(0, 10**6), st.integers(1, 20_000))
def test_even_chunks_cover_all_and_none_is_too_large(count, most):
    parts = even_chunks(count // 100 if most < 100 else count, most)
    sizes = [part.stop - part.start for part in parts]
    assert sum(sizes) == (count // 100 if most < 100 else count) and max(sizes, default=0) <= most
    assert [part.start for part in parts[1:]] == [part.stop for part in parts[:-1]]


@pytest.mark.parametrize("threads", [1, 2])
def test_work_done_meanwhile_has_ended_after_the_block_and_its_error_is_raised(threads):
    done = []
    with meanwhile(lambda: done.append(sum(range(10**6))), threads):
        done.append("block")
    assert len(done) == 2
    with pytest.raises(ZeroDivisionError), meanwhile(lambda: 1 / 0, threads):
        pass


def test_an_error_drops_the_jobs_that_have_not_begun():
    begun, stopped = [], threading.Event()

    def items():
        yield from range(6)
        threading.Timer(0.2, stopped.set).start()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(in_threads(lambda number: (begun.append(number), stopped.wait()), items(), threads=3))
    assert len(begun) <= 3


def test_warnings_come_back_when_the_last_of_several_threads_is_done():
    def work(number):
        with warnings_ignored:
            warnings.warn("an error, were it not ignored", stacklevel=1)
            return sum(range(20_000 * number))

    before = list(warnings.filters)
    list(in_threads(work, range(20), threads=4))
    assert warnings.filters == before


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/job/step", {"job/cpu.max": "200000 100000", "job/step/cpu.max": "max 100000"}, 2),
        ("3:memory:/a\n2:cpu,cpuacct:/docker/a", {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n"}, 0.5),
        ("2:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, math.inf),
        (None, {}, math.inf),
    ],
)
def test_the_quota_of_a_control_group_is_found(groups, files, cores, tmp_path):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    texts |= {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n"} | (
        {"proc/self/cgroup": groups} if groups else {}
    )
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cores


def test_the_quota_limits_the_default_but_not_a_given_count(monkeypatch):
    monkeypatch.setattr(parallel, "cpu_quota", lambda: 0.5)
    assert (thread_count(), thread_count(3)) == (1, 3)
