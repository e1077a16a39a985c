import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2spectra.core.errors import InputError
from t2spectra.io.lookup import read_label_names

NAMES = {2: "White matter", 14: "3rd-Ventricle"}


def read(folder, text):
    path = folder / "lookup.txt"
    path.write_bytes(text.encode())
    return read_label_names(path)


@pytest.mark.parametrize(
    "text",
    [
        "index\tname\tcolor\n2\tWhite matter\t#ffffff\n14\t3rd-Ventricle\t#00ff00\n15\tn/a\tn/a\n",
        "\ufeffAtlas names\r\n\r\nName;Index\r\nWhite\xa0matter;2,0\r\n;\r\n3rd-Ventricle;14,0\r\n",
        'label,region\n2,"White matter"\nlabel,region\n14, 3rd-Ventricle',
        "#No. Label Name: R G B A\n\n2   White matter  245 245 245 0\n 14\t3rd-Ventricle\t204 182 142 0\n",
        '# ITK-SnAP Label Description File\n  2  255 0 0  1 1 1  "White matter"\n 14 0 9 0 0.5 1 1 "3rd-Ventricle"\n',
        "Name of each label\n2,White matter\n14,3rd-Ventricle\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == NAMES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("index\tname\n1\tA\n1\tB\n", "line 3: label 1 is named both 'A' and 'B'"),
        ("index\tname\n1\tA\n2.5\tB\n", "line 3: the label '2.5' is not a whole number"),
        ("index\tname\n1\tA\n1,000\tB\n", "line 3: the label '1,000'"),
        ("index\tname\tabbreviation\n1\t\tGM\n", "names no label"),
        ("index\tcolor\n1\t#ff0000\n", "names no label"),
        ("Some notes\n", "names no label"),
    ],
)
def test_refusals_name_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@given(
    st.dictionaries(
        st.integers(-9, 10**6), st.from_regex(r"[A-Zé<=][a-z,;|\"']{1,6}( [0-9]+)?", fullmatch=True), min_size=1
    ),
    st.sampled_from("\t,;"),
)
def test_what_a_spreadsheet_writes_comes_back(tmp_path_factory, names, separator):
    path = tmp_path_factory.mktemp("lookup") / "dseg.tsv"
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, delimiter=separator).writerows([("index", "name"), *names.items()])
    assert read_label_names(path) == names


@pytest.mark.parametrize(("kind", "first"), [("Label", 0), ("Probabilistic", 1), ("Probabalistic", 1)])
def test_fsl_counts_the_regions_of_a_probabilistic_atlas_from_the_value_one(tmp_path, kind, first):
    (tmp_path / "atlas.XML").write_text(
        f'<?xml version="1.0" encoding="ISO-8859-1"?><atlas><header><type>{kind}</type></header><data>'
        '<label index="0" x="1" y="2" z="3">Genu &amp;\n body</label><label index="4">Área 4</label></data></atlas>',
        "latin-1",
    )
    assert read_label_names(tmp_path / "atlas.XML") == {first: "Genu & body", first + 4: "Área 4"}


@pytest.mark.parametrize("text", ["<atlas><data>", '<atlas><data><label index="1">Genu</label></data></atlas>'])
def test_xml_that_does_not_say_how_it_counts_is_refused(tmp_path, text):
    (tmp_path / "atlas.xml").write_text(text)
    with pytest.raises(InputError, match=r"atlas\.xml"):
        read_label_names(tmp_path / "atlas.xml")
