import pytest
from bids_studies import folder_of, write_json
from hypothesis import given
from hypothesis import strategies as st

from t2spectra.core.errors import InputError
from t2spectra.io.bids.companions import b1_unit, find_companion
from t2spectra.io.bids.dataset import Dataset, read_merged


def touch(root, *names):
    for name in names:
        folder = folder_of(root, name, "fmap" if "TB1map" in name else "anat")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / (name if "." in name else f"{name}.nii.gz")).touch()
    return Dataset(root)


def test_scans_are_told_apart_by_all_entities_but_echo_and_part(tmp_path):
    stems = ["sub-1_ses-a_run-1", "sub-1_ses-a_run-2", "sub-1_ses-b_acq-x", "sub-1_ses-b_acq-x_dir-AP"]
    names = [f"{stem}_echo-{echo}_part-{part}_MESE" for stem in stems for echo in (1, 10) for part in ("mag", "phase")]
    dataset = touch(tmp_path, *names, "sub-1_ses-a_T1w", "sub-1_ses-a_echo-1_MEGRE", "sub-1_ses-a_MESE.json")
    (tmp_path / "sub-1/ses-a/anat/._sub-1_ses-a_run-3_echo-1_MESE.nii.gz").touch()
    scans = {scan.name: scan for scan in dataset.scans("sub-1")}
    assert sorted(scans) == [*stems[:3], "sub-1_ses-b_acq-xdirAP"]
    assert all(len(scan.echoes()) == 2 and "phase" not in str(scan.echoes()) for scan in scans.values())
    assert len(list(dataset.scans("sub-1", ["ses-b"]))) == 2


@given(st.sets(st.sampled_from(range(6)), min_size=1))
def test_the_most_specific_sidecar_wins(tmp_path_factory, present):
    root = tmp_path_factory.mktemp("bids")
    levels = [
        "MESE.json",
        "echo-01_MESE.json",
        "sub-1/sub-1_MESE.json",
        "sub-1/ses-a/sub-1_ses-a_echo-1_MESE.json",
        "sub-1/ses-a/anat/sub-1_ses-a_MESE.json",
        "sub-1/ses-a/anat/sub-1_ses-a_echo-1_MESE.json",
    ]
    for level in present:
        write_json(root / levels[level], Winner=level, **{f"From{level}": True})
    for other in ("echo-10_MESE.json", "acq-x_MESE.json", "T1w.json", "sub-1/ses-b/sub-1_MESE.json"):
        write_json(root / other, Winner="other", Other=True)
    (scan,) = touch(root, "sub-1_ses-a_echo-1_MESE").scans("sub-1")
    (sidecars,) = scan.echoes().values()
    assert read_merged(sidecars) == {"Winner": max(present)} | {f"From{level}": True for level in present}


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["echo-1_part-phase_MESE"], "no magnitude"), (["echo-1_MESE", "echo-2_MESE.json"], "echo-2_MESE.json has no")],
)
def test_an_incomplete_scan(tmp_path, names, cause):
    (scan,) = touch(tmp_path, *(f"sub-1_{name}" for name in names)).scans("sub-1")
    with pytest.raises(InputError, match=cause):
        scan.echoes()


def test_participants_as_people_type_them(tmp_path):
    dataset = touch(tmp_path, "sub-01_T1w", "sub-02_T1w", "sub-03_T1w")
    assert dataset.participants(["sub-03/", "01,03"]) == ["sub-01", "sub-03"]
    with pytest.raises(InputError, match="no sub-1"):
        dataset.participants(["1"])


@pytest.fixture
def find(tmp_path):
    (scan,) = touch(tmp_path / "raw", "sub-1_ses-a_acq-grase_run-2_echo-1_MESE").scans("sub-1")

    def find(kind, endings, wanted=None):
        names = ["sub-1_mask", "sub-1_ses-b_mask", *(f"sub-1_ses-a_{ending}" for ending in endings)]
        return find_companion(scan, [touch(tmp_path / "maps", *names)], kind, wanted)

    return find


@pytest.mark.parametrize(
    ("kind", "best", "others", "wanted"),
    [
        ("mask", "run-02_mask", ["run-1_mask", "mask"], None),
        ("mask", "desc-brain_mask", ["desc-ribbon_mask", "space-MNI152_run-2_mask", "acq-mprage_mask"], None),
        ("mask", "mask", ["rec-norm_mask", "run-2_label-lesion_mask"], None),
        ("mask", "label-WM_mask", ["mask"], "label-WM"),
        ("mask", "acq-mprage_mask", ["mask"], "acq-mprage"),
        ("mask", None, ["run-1_mask", "label-lesion_mask", "space-MNI152_mask", "dseg"], None),
        ("mask", None, ["desc-lesion_mask", "space-T1w_desc-brain_mask"], None),
        ("lesions", "label-lesion_mask", ["mask", "label-WM_mask", "label-lesion_probseg"], None),
        ("lesions", "label-L_roi", ["space-MNI152_label-lesion_mask"], None),
        ("lesions", "desc-wmh_mask", ["label-lesion_mask"], "desc-wmh"),
        ("labels", "desc-aseg_dseg", ["dseg"], "desc-aseg"),
        ("b1", "acq-afi_run-2_TB1map", ["acq-afi_run-1_TB1map", "acq-afi_TB1map"], None),
    ],
)
def test_the_companion_that_suits_best(find, kind, best, others, wanted):
    found = find(kind, filter(None, [best, *others]), wanted)
    assert (found and found.file.path.name) == (best and f"sub-1_ses-a_{best}.nii.gz")


def test_a_tie_is_not_guessed(find):
    with pytest.raises(InputError, match=r"desc-aseg_dseg.*--labels-filter"):
        find("labels", ["dseg", "desc-aseg_dseg"])


def test_a_b1_map_goes_with_the_scan_that_it_is_intended_for(find, tmp_path):
    folder = tmp_path / "maps/sub-1/ses-a/fmap"
    target = "bids::sub-1/ses-a/anat/sub-1_ses-a_acq-grase_run-2_echo-1_MESE.nii.gz"
    write_json(folder / "sub-1_ses-a_run-1_TB1map.json", IntendedFor=[target], Units="Percent")
    write_json(folder / "sub-1_ses-a_run-2_TB1map.json", IntendedFor="ses-a/anat/sub-1_ses-a_T1w.nii.gz")
    found = find("b1", ["run-1_TB1map", "run-2_TB1map", "TB1map"])
    assert (found.file.entities["run"], b1_unit(found)) == ("1", "percent")


@pytest.mark.parametrize(
    ("target", "taken"),
    [
        ("bids:t2spectra:sub-1/ses-a/anat/sub-1_ses-a_acq-grase_run-2_MWFmap.nii.gz", True),
        ("ses-a/anat/sub-1_ses-a_run-02_desc-ie_T2map.nii", True),
        ("bids::sub-1/ses-a/anat/sub-1_ses-a_T2map.nii.gz", True),
        ("bids::sub-1/ses-a/anat/sub-1_ses-a_run-1_T2map.nii.gz", False),
        ("bids::sub-1/ses-b/anat/sub-1_ses-b_T2map.nii.gz", False),
        ("bids::sub-1/ses-a/anat/sub-1_ses-a_T1map.nii.gz", False),
    ],
)
def test_a_b1_map_may_be_intended_for_a_map_of_the_scan(find, tmp_path, target, taken):
    write_json(tmp_path / "maps/sub-1/ses-a/fmap/sub-1_ses-a_TB1map.json", IntendedFor=target)
    assert bool(find("b1", ["TB1map"])) == taken
