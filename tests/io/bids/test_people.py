import pytest

from t2spectra.core.errors import InputError
from t2spectra.io.bids.people import Participants, in_order


def people(folder, text):
    (folder / "participants.tsv").write_bytes(text.encode())
    return Participants(folder)


@pytest.mark.parametrize(
    "text",
    [
        "participant_id\tage\tgroup\nsub-01\t31\ta, b\nsub-02\t\n",
        "\ufeffParticipant_ID\tage\tgroup\t\r\n\r\n01\t 31 \ta, b\t\r\n\t\t\t\r\nSub-02\tn/a\tn/a\r\n",
        'Our cohort\n\nage,participant id,group\n31,sub-01,"a, b"\n31,sub-01,"a, b"\n,sub-02,\n',
        "participant_id;age;group\nsub-01;31;a, b\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    found = people(tmp_path, text)
    assert found.of("sub-01", "ses-1") == {"age": "31", "group": "a, b"}
    assert found.of("sub-02", None) == {"age": "n/a", "group": "n/a"}


def test_a_row_for_each_session(tmp_path):
    found = people(tmp_path, "participant_id\tsession_id\tage\nsub-01\tses-1\t31\nsub-01\t2\t33\n")
    assert [found.of("sub-01", f"ses-{number}")["age"] for number in (1, 2, 3)] == ["31", "33", "n/a"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("subject\tage\n01\t31\n", "no column participant_id"), ("participant_id\tage\n01\t31\n01\t33\n", "sub-01 that")],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        people(tmp_path, text)


@pytest.mark.parametrize("names", [["2", "10"], ["pre", "post"], ["baseline", "6m", "12m"], ["test", "retest"]])
def test_sessions_go_by_their_names(tmp_path, names):
    names = [f"ses-{name}" for name in names]
    assert in_order(tmp_path, "sub-01", names[::-1]) == names


def test_the_times_of_sessions_win_if_all_have_one(tmp_path):
    (tmp_path / "sub-01").mkdir()
    rows = "session_id\tacq_time\nses-a\t1921-03-01T10:00:00Z\nses-b\t1920-11-30\nses-c\tn/a\n"
    (tmp_path / "sub-01/sub-01_sessions.tsv").write_text(rows)
    assert in_order(tmp_path, "sub-01", ["ses-a", "ses-b"]) == ["ses-b", "ses-a"]
    assert in_order(tmp_path, "sub-01", ["ses-c", "ses-b", "ses-a"]) == ["ses-a", "ses-b", "ses-c"]
