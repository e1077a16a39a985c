import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scan_files import write_workbook

from t2spectra import InputError, load

DECAYS = [[1900.5, 1500.25, 1210.0, 990.5], [2400.0, 1700.5, 1300.75, 950.0]]
TIMES = [10, 20, 30, 40]
A, B = "1900.5,1500.25,1210,990.5", "2400,1700.5,1300.75,950"


def read(folder, text):
    (folder / "decays.csv").write_bytes(text.encode())
    return load(folder / "decays.csv")


@pytest.mark.parametrize(
    ("text", "timed", "names"),
    [
        (f"{A}\n{B}", False, ()),
        (f"10,20,30,40\n{A}\n{B}", True, ()),
        (f",0,1,2,3\n0,{A}\n1,{B}", False, ("0", "1")),
        (f"roi,TE10,te_20,30 ms,echo 4 (40 ms)\nwm,{A}\n007,{B}", True, ("wm", "007")),
        (f"x,y,0.01 s,0.02 s,0.03 s,0.04 s\n31,5,{A}\n12,7,{B}", True, ("31 5", "12 7")),
        (f"subject,echo1,echo2,echo3,echo4\n101,{A}\n102,{B}", False, ("101", "102")),
        (f"# TE10,TE20,TE30,TE40\n{A}\n{B}", True, ()),
        (f"\ufeffStudy of 2024\r\n\r\n,roi,10,20,30,40,\r\n,a,{A},\r\n,,,\r\n,b,{B},\r\nEnd", True, ("a", "b")),
        ("TE30,TE10,TE20,TE40\n1210,1900.5,1500.25,990.5\n1300.75,2400,1700.5,950", True, ()),
        ("1.900,5;1.500,25;1.210;990,5\n2.400;1.700,5;1.300,75;950", False, ()),
        ('"1,900.5","1,500.25","1,210",990.5\n"2,400","1,700.5","1,300.75",950', False, ()),
        (
            "TE,wm,gm\ns,a.u.,a.u.\n.01,1900.5,2400\n.02,1500.25,1700.5\n.03,1210,1300.75\n.04,990.5,950",
            True,
            ("wm", "gm"),
        ),
        ("10 1900.5 2400\n20 1500.25 1700.5\n30 1210 1300.75\n40 990.5 950", True, ()),
        ("echo,wm,gm\n1,1900.5,2400\n2,1500.25,1700.5\n3,1210,1300.75\n4,990.5,950", False, ("wm", "gm")),
        (f"roi,10,20,30,40\nwm,{A}\ngm,{B}\nTotal,4300.5,3200.75,2510.75,1940.5\nSD,353,142,64,29", True, ("wm", "gm")),
        (f"roi,TE10,TE20,TE30,TE40,Sum\nwm,{A},5601.25\ngm,{B},6351.25", True, ("wm", "gm")),
        (
            "TE,a,b,Total\n10,1900.5,2400,9\n20,1500.25,1700.5,8\n30,1210,1300.75,7\n40,990.5,950,6\nSum,1,2,3",
            True,
            ("a", "b"),
        ),
        (f"id,10,20,30,40\n1.234.567,{A}\n1.234.568,{B}", True, ("1.234.567", "1.234.568")),
        (f"TE10,TE20,TE30,TE40,T1,T2 (ms)\n{A},900,80.5\n{B},950,70", True, ("900 80.5", "950 70")),
        (f"S0,echo1,echo2,echo3,echo4\n3000,{A}\n3100,{B}", False, ("3000", "3100")),
        (f"B1,Mean_1,Mean_2,Mean_3,Mean_4\n0.9,{A}\n1.1,{B}", False, ("0.9", "1.1")),
        (f"S0,S1,S2,S3\n{A}\n{B}", False, ()),
        (f"TE10p0ms,TE20p0ms,TE30p0ms,TE40p0ms\n{A}\n{B}", True, ()),
        (f"T,{A}\nN,{B}", False, ("T", "N")),
        ("TE,1,2\n10,1900.5,2400\n20,1500.25,1700.5\n30,1210,1300.75\n40,990.5,950", True, ("1", "2")),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text, timed, names):
    scan = read(tmp_path, text)
    np.testing.assert_array_equal(scan.signal, DECAYS)
    assert scan.echo_times_ms == pytest.approx(TIMES) if timed else scan.echo_times_ms is None
    assert scan.layout.names == names


@given(
    st.integers(1, 9),
    st.integers(6, 20),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (" ", "."), (";", ".")]),
    st.booleans(),
    st.sampled_from(["{:.2f}", "{:.6e}"]),
)
def test_decays_come_back_from_rows_or_columns(tmp_path_factory, count, echoes, marks, in_columns, form):
    times = 8.5 * np.arange(1, echoes + 1)
    decays = np.random.default_rng(count).uniform(500, 5000, (count, 1)) * np.exp(-times / 80)
    table = np.vstack([times, decays])
    lines = (
        marks[0].join(form.format(v).replace(".", marks[1]) for v in row) for row in (table.T if in_columns else table)
    )
    scan = read(tmp_path_factory.mktemp("table"), "\n".join(lines))
    np.testing.assert_allclose(scan.signal, decays, atol=0.01)
    np.testing.assert_allclose(scan.echo_times_ms, times)


@pytest.mark.parametrize("names", ["1,2,3,4", "2,17,41,53", "T1,T2,T3,T4", "a 50 ms,b 90 ms,c 30 ms,d 70 ms"])
@pytest.mark.parametrize("t2_ms", [(200, 100, 50, 25), (25, 50, 100, 200)])
def test_numbered_samples_beside_a_column_of_times_are_not_echoes(tmp_path, names, t2_ms):
    times = 10.0 * np.arange(1, 9)
    decays = 1000 * np.exp(-times / np.array(t2_ms)[:, None])
    np.savetxt(tmp_path / "tubes.csv", np.c_[times, decays.T], "%.3f", ",", header=f"TE,{names}", comments="")
    scan = load(tmp_path / "tubes.csv")
    np.testing.assert_allclose(scan.signal, decays, atol=0.001)
    assert (scan.echo_times_ms.tolist(), scan.layout.names) == (times.tolist(), tuple(names.split(",")))


@pytest.mark.parametrize("transposed", [False, True])
def test_an_array_saved_by_pandas_is_read_the_way_that_it_decays(tmp_path, transposed):
    decays = np.array([[900], [1500], [700], [1300], [800]]) * np.exp(-np.arange(1, 9) / 8)
    table = decays.T if transposed else decays
    header = ",".join(["", *map(str, range(table.shape[1]))])
    np.savetxt(tmp_path / "frame.csv", np.c_[range(len(table)), table], "%g", ",", header=header, comments="")
    np.testing.assert_allclose(load(tmp_path / "frame.csv").signal, decays, rtol=1e-5)


def test_the_time_of_a_measurement_is_no_echo_time(tmp_path):
    scan = read(tmp_path, f"time,TE10,TE20,TE30,TE40\n15,{A}\n30,{B}\n45,{A}")
    np.testing.assert_array_equal(scan.signal, [*DECAYS, DECAYS[0]])
    assert scan.layout.names == ("15", "30", "45")


def test_a_total_is_left_out_with_a_note_unless_it_is_all_there_is(tmp_path):
    scan = read(tmp_path, f"roi,10,20,30,40\nMean,{A}\nTotal,{B}")
    assert scan.layout.names == ("Mean",) and "Total" in scan.notes[1]
    assert read(tmp_path, f"subject,10,20,30,40\nSD,{A}\nJK,{B}").layout.names == ("SD", "JK")
    assert read(tmp_path, f"roi,10,20,30,40\nTotal,{B}").layout.names == ("Total",)


def test_a_missing_value_stays_in_its_own_decay(tmp_path):
    scan = read(tmp_path, f"1900.5,,#N/A,990.5\n{B}")
    np.testing.assert_array_equal(scan.signal, [[1900.5, np.nan, np.nan, 990.5], DECAYS[1]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{A}\n2400,#DIV/0!,1300,950\n{A}", "line 2: '#DIV/0!' is no number"),
        ("1,900;1,500;1,210;990", r"decimal mark or a thousands separator on line 1 \(1,900\)"),
        ("1.900;1.500;1.210;990", "decimal mark or a thousands"),
        ("1900,5;1500.25;1210;990", "decimal comma on line 1"),
        (f"10,,30,40\n{A}\n{B}", "skip or repeat"),
        (f"echo1,echo2,echo4,echo5\n{A}", "skip or repeat"),
        ("roi,TE,signal\na,10,9\na,20,7\nb,10,8\nb,20,6", "repeats echo times"),
        ("9,8,7,6\n8,7,6,5\n7,6,5,4", "either may be the decays"),
        ("1900,5\n1500,25\n1210,0", "decimal commas"),
        ("roi,TE10,TE20", "no numbers"),
        (f"TE1O,TE20,TE30,TE40\n{A}", "which columns are echoes"),
        (f"TE10,TE20,TE30,\n{A}", "which columns are echoes"),
        (f"101,{A}\n102,{B}", "which columns are echoes"),
        (",900.5\n20,800.5\n30,700.5\n40,600.5", "line 1: the echo time is missing"),
        ("#REF!,900.5\n20,800.5\n30,700.5\n40,600.5", "line 1: '#REF!' is no number"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "decays.txt").write_text(A, "utf-16")
    with pytest.raises(InputError, match="UTF-8"):
        load(tmp_path / "decays.txt")


@pytest.mark.parametrize("mark", ["nan", "NA", "#N/A"])
@pytest.mark.parametrize(("heading", "name"), [("", ""), ("TE10,TE20,TE30,TE40", ""), ("roi,10,20,30,40", "air,")])
def test_unmeasured_decays_at_either_end_keep_their_rows(tmp_path, mark, heading, name):
    absent, gap = ",".join([mark] * 4), [np.nan] * 4
    scan = read(tmp_path, "\n".join([heading, *(name + row for row in (absent, absent, A, absent, B, absent))]))
    np.testing.assert_array_equal(scan.signal, [gap, gap, DECAYS[0], gap, DECAYS[1], gap])
    assert scan.echo_times_ms.tolist() == TIMES if heading else scan.echo_times_ms is None


def test_odd_rows_deep_in_a_long_table_are_read_like_the_rest(tmp_path):
    rows = [f"roi {n},{A}" for n in range(900)]
    rows[300], rows[511], rows[600] = "short,1900.5", "007, 1 900.5 ,,1210,990.5", "roi,TE10,TE20,TE30,TE40"
    expected = np.tile(DECAYS[0], (899, 1))
    expected[300, 1:] = expected[511, 1] = np.nan
    scan = read(tmp_path, "\n".join([rows[600], *rows]))
    np.testing.assert_array_equal(scan.signal, expected)
    assert scan.layout.names[510:512] == ("roi 510", "007")
    with pytest.raises(InputError, match="line 902: '1_2'"):
        read(tmp_path, "\n".join([rows[600], *rows, "last,9,1_2,7,6"]))


def test_headings_that_repeat_a_time_do_not_reorder_the_echoes(tmp_path):
    (tmp_path / "decays.csv").write_text(f"TE_7_5_ms,TE_15_ms,TE_22_5_ms,TE_30_ms\n{A}\n{B}")
    np.testing.assert_array_equal(load(tmp_path / "decays.csv", echo_spacing_ms=7.5).signal, DECAYS)


LONG = 900 * np.exp(-np.arange(1, 17) / 7).round(3)


def written(path, *rows):
    path.write_text("\n".join(",".join(map(str, row)) for row in rows))
    return path


def test_a_column_beside_a_numbered_series_is_no_echo(tmp_path):
    heads = ["roi", "area_mm2", *(f"c{n}" for n in range(1, 17))]
    scan = load(written(tmp_path / "a.csv", heads, ["#1", 950, *LONG], ["# 2", 990, *LONG], ["#", 30, *LONG]))
    np.testing.assert_array_equal(scan.signal, [LONG] * 3)
    assert scan.layout.names == ("#1 950", "# 2 990", "# 30")
    assert scan.notes == ("Read 3 decay(s) of 16 echoes across columns 3:18.",)


def test_a_constant_beside_the_times_is_no_decay(tmp_path):
    rows = [[10 * n, 42.5, value, 0] for n, value in enumerate(LONG, 1)]
    path = written(tmp_path / "a.csv", ["TE", "Area", "Mean", "air"], *rows)
    scan = load(path)
    np.testing.assert_array_equal(scan.signal, [LONG, 0 * LONG])
    assert scan.layout.names == ("Mean", "air") and "Left out column 2" in scan.notes[1]
    assert load(path, columns="area").layout.names == ("Area",)
    with pytest.raises(InputError, match="holds no decay"):
        load(written(path, ["TE", "Area"], *(row[:2] for row in rows)))


@pytest.mark.parametrize("mark", ["nan", "", "n/a"])
def test_an_unmeasured_column_keeps_its_place(tmp_path, mark):
    rows = ([10 * n, value, mark, 2 * value] for n, value in enumerate(LONG, 1))
    scan = load(written(tmp_path / "a.csv", ["TE", "#1", "#2", "#3"], *rows))
    np.testing.assert_array_equal(scan.signal, [LONG, np.nan * LONG, 2 * LONG])
    assert scan.layout.names == ("#1", "#2", "#3")


@pytest.mark.parametrize("heading", ["", "c1,c2,c3,c4,c5", "10,20,30,40,50"])
@pytest.mark.parametrize("mark", ["nan", ""])
def test_an_unmeasured_echo_does_not_renumber_the_rest(tmp_path, heading, mark):
    with pytest.raises(InputError, match=r"Column 2 .* has no values"):
        read(tmp_path, f"{heading}\n9,{mark},7,6,5\n8,{mark},6,5,4")


@pytest.mark.parametrize(
    ("heading", "options", "times"),
    [("TE (ms)", {}, True), ("TE", {}, False), ("TE", {"time_unit": "ms"}, True), ("echo", {}, False)],
)
def test_one_two_three_are_times_only_with_a_unit(tmp_path, heading, options, times):
    scan = load(written(tmp_path / "a.csv", [heading, "wm"], *enumerate(LONG, 1)), **options)
    np.testing.assert_array_equal(scan.signal, [LONG])
    assert scan.echo_times_ms.tolist() == list(range(1, 17)) if times else scan.echo_times_ms is None


def test_thousands_of_columns(tmp_path):
    rows = ([10 * n, *[value] * 8000] for n, value in enumerate(LONG[:4], 1))
    scan = load(written(tmp_path / "a.csv", ["TE", *(f"voxel_{n}" for n in range(8000))], *rows))
    np.testing.assert_array_equal(scan.signal, [LONG[:4]] * 8000)


def test_an_echo_time_acquired_twice(tmp_path):
    times = [20, 30, 45, 60, 110, 110, 150]
    for heading in ("TE,wm", ""):
        scan = load(written(tmp_path / "a.csv", [heading], *zip(times, LONG, strict=False)))
        assert (scan.echo_times_ms.tolist(), scan.signal.tolist()) == (times, [LONG[:7].tolist()])


@pytest.mark.parametrize("columns", ["first:last", "3:6", "FIRST, 4:5, last", [3, 4, 5, 6], range(3, 7)])
def test_columns_that_no_heading_tells_are_named(tmp_path, columns):
    path = written(tmp_path / "a.csv", ["roi,size,first,second,third,last"], ["wm", 3000, A], ["gm", 3100, B])
    with pytest.raises(InputError, match="--columns"):
        load(path)
    scan = load(path, columns=columns)
    assert (scan.signal.tolist(), scan.layout.names) == (DECAYS, ("wm 3000", "gm 3100"))
    with pytest.raises(InputError, match="no column 'fifth'"):
        load(path, columns="first,fifth")


def test_named_columns_keep_their_times_and_named_times_their_columns(tmp_path):
    scan = load(written(tmp_path / "a.csv", ["roi,10,20,30,40"], ["wm", A], ["gm", B]), columns="3:5")
    assert (scan.echo_times_ms.tolist(), scan.signal[1].tolist()) == (TIMES[1:], DECAYS[1][1:])
    path = written(tmp_path / "b.csv", ["a,tau,b"], *zip(DECAYS[0], [1e4, 2e4, 3e4, 4e4], DECAYS[1], strict=True))
    scan = load(path, time_column="tau", time_unit="us", columns="b")
    assert (scan.echo_times_ms.tolist(), scan.signal.tolist()) == (TIMES, DECAYS[1:])
    assert scan.notes == ("Read 1 decay(s) of 4 echoes down column 3, with times in us from column 2.",)


def test_the_filled_sheet_of_a_workbook_is_read_and_several_need_a_choice(tmp_path):
    first, second = ([["Title"], [], ["roi", *TIMES], [101, *decay]] for decay in DECAYS)
    scan = load(write_workbook(tmp_path / "one.xlsx", empty=[], notes=[["Read me"]], visit=first))
    assert (scan.signal.tolist(), scan.echo_times_ms.tolist(), scan.layout.names) == (DECAYS[:1], TIMES, ("101",))
    path = write_workbook(tmp_path / "two.xlsx", Before=first, After=second)
    for sheet in (None, "later"):
        with pytest.raises(InputError, match=r"Before, After.*--sheet"):
            load(path, sheet=sheet)
    assert load(path, sheet="after").signal.tolist() == load(path, sheet=2).signal.tolist() == DECAYS[1:]
    with pytest.raises(InputError, match="line 2: '#DIV/0!'"):
        load(write_workbook(tmp_path / "error.xlsx", only=[TIMES, [900, "#DIV/0!", 700, 600], DECAYS[0]]))


@given(st.text('0123456789,.;\t -#"\nTE', max_size=60))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    try:
        scan = read(tmp_path_factory.mktemp("table"), text)
    except InputError as error:
        assert "decays.csv" in str(error) and "damaged" not in str(error)
    else:
        assert scan.echoes >= 3 and scan.notes[0].startswith("Read")


@pytest.mark.parametrize(("headings", "start"), [("id", ""), ("subject,age", "s,"), ("subject,time", "s,")])
def test_subjects_whose_signal_falls_as_their_numbers_rise_are_not_read_as_echoes(tmp_path, headings, start):
    decays = np.outer(np.linspace(1, 0.8, 7), 1000 * 0.8 ** np.arange(8))
    rows = [f"{start}{20 + 6 * n}," + ",".join(map(str, decay)) for n, decay in enumerate(decays)]
    table = "\n".join([headings + "".join(f",c{n}" for n in range(1, 9)), *rows])
    with pytest.raises(InputError, match="both its rows and its columns"):
        read(tmp_path, table)
    assert np.allclose(load(tmp_path / "decays.csv", time_column=headings.split(",")[-1]).signal, decays.T)
    assert np.allclose(read(tmp_path, table.replace(",c", ",echo")).signal, decays)
