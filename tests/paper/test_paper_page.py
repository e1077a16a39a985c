from t2spectra.paper.page import PAGE, Claim, Section, write_paper_report


def test_the_page_shares_the_style_of_the_others_and_needs_no_script(tmp_path):
    write_paper_report(tmp_path, [Section("Noise", "How", [Claim("a < b", "a > b", False)], [])], ["seed 0"], "Quick")
    page = (tmp_path / PAGE).read_text("utf-8")
    assert all(part in page for part in ("<h1>The P2T2 paper", ".claims", "a &lt; b", "seed 0", "Quick"))
    assert "<script" not in page and "JavaScript" not in page
