import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2spectra import InputError
from t2spectra.io.destination import Destination

OLD = dict.fromkeys(["a.txt", "b.gz", "mni/deep/c.txt"], "old")
NEW = dict.fromkeys(["a.txt", "d.txt", "other/e.txt"], "new")


def run(folder, files, **options):
    destination = Destination(folder, "fit.json", "fit", **options)
    with destination.held(files), destination.writing({}) as staging:
        put(staging, files)


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def texts(folder):
    """Of all but the record, hidden files among them."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path != folder / "fit.json")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


@given(st.lists(st.tuples(st.booleans(), st.sets(st.sampled_from([*OLD, *NEW]))), max_size=8))
def test_no_run_touches_a_users_file_or_leaves_one_of_its_own_behind(tmp_path_factory, steps):
    folder, theirs, ours = tmp_path_factory.mktemp("out"), {}, {}
    for number, (by_user, names) in enumerate(steps):
        files = dict.fromkeys(names, f"step {number}")  # all of one size
        if by_user:
            put(folder, files)
            theirs |= files
        elif names & theirs.keys():
            with pytest.raises(InputError, match=min(names & theirs.keys())):
                run(folder, files)
        else:
            run(folder, ours := files)
        assert texts(folder) == ours | theirs


def test_a_subfolder_goes_with_its_last_file_and_a_file_in_its_place_is_refused(tmp_path):
    run(tmp_path, OLD)
    run(tmp_path, NEW)
    (tmp_path / "mni").write_text("mine")
    with pytest.raises(InputError, match="since: mni"):
        run(tmp_path, OLD)


def test_an_input_is_neither_replaced_nor_deleted(tmp_path):
    run(tmp_path / "out", OLD)
    (tmp_path / "link").symlink_to(tmp_path / "out/a.txt")
    with pytest.raises(InputError, match="is an input"):
        run(tmp_path / "out", NEW, inputs=[tmp_path / "link"])
    run(tmp_path / "out", NEW, inputs=[str(tmp_path / "out/b.gz"), "10," * 5000, None])
    assert texts(tmp_path / "out") == NEW | {"b.gz": "old"}


def test_a_file_that_appears_during_the_run_is_kept(tmp_path):
    destination = Destination(tmp_path, "fit.json", "fit")
    with pytest.raises(InputError, match=r"d\.txt"), destination.held(NEW), destination.writing({}) as staging:
        put(staging, NEW)
        put(tmp_path, {"d.txt": "mine"})
    assert texts(tmp_path) == {"d.txt": "mine"}


def test_a_second_run_is_refused_at_once_or_waits_its_turn(tmp_path):
    destination, order = Destination(tmp_path, "fit.json", "fit"), []

    def wait():
        with destination.held(wait=True):
            order.append("second")

    with destination.held():
        with pytest.raises(InputError, match="Another run"):
            run(tmp_path, NEW)
        (waiting := threading.Thread(target=wait)).start()
        waiting.join(0.2)
        order.append("first")
    waiting.join()
    assert order == ["first", "second"] and not list(tmp_path.iterdir())


def test_a_kill_at_any_step_mixes_nothing_and_the_next_run_finds_a_whole_set(tmp_path, monkeypatch):
    run(tmp_path / "out", OLD)
    copies = []

    def copying(step):
        def first_copy(*arguments):
            copies.append(shutil.copytree(tmp_path / "out", tmp_path / str(len(copies))))
            return step(*arguments)

        return first_copy

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", copying(Path.rename))
        patch.setattr(shutil, "rmtree", copying(shutil.rmtree))
        run(tmp_path / "out", NEW)
    recovered = []
    for copy in copies:
        visible = {name: text for name, text in texts(copy).items() if not name.startswith(".")}
        assert len(set(visible.values())) <= 1 and (visible in (OLD, NEW) or not (copy / "fit.json").exists())
        with pytest.raises(InputError, match="already holds"):
            run(copy, {}, overwrite=False)
        recovered.append(texts(copy))
    assert recovered == [OLD] * 5 + [NEW] * 6


def test_a_file_that_cannot_be_moved_leaves_the_earlier_run_whole(tmp_path, monkeypatch):
    run(tmp_path, OLD)
    rename = Path.rename

    def refusing(source, target):
        if source == tmp_path / "b.gz":
            raise PermissionError("open in a viewer")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", refusing)
    with pytest.raises(PermissionError):
        run(tmp_path, NEW)
    assert texts(tmp_path) == OLD and (tmp_path / "fit.json").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
def test_sigterm_in_the_swap_waits_for_its_end(tmp_path):
    run(tmp_path, OLD)
    program = """if True:
        import signal, sys
        from pathlib import Path
        from t2spectra.io.destination import Destination
        rename = Path.rename
        Path.rename = lambda *paths: (rename(*paths), signal.raise_signal(signal.SIGTERM))
        destination = Destination(Path(sys.argv[1]), "fit.json", "fit")
        with destination.held(), destination.writing({}) as staging:
            (staging / "a.txt").write_text("new")
    """
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == -signal.SIGTERM
    assert texts(tmp_path) == {"a.txt": "new", ".fit.json.lock": ""} and (tmp_path / "fit.json").exists()
    run(tmp_path, NEW)  # the lock died with its process
    assert texts(tmp_path) == NEW
