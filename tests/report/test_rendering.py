from t2spectra.report.rendering import write_page


def test_a_template_from_elsewhere_extends_the_base_and_escapes_text(tmp_path):
    (tmp_path / "own.html").write_text('{% extends "base.html" %}{% block title %}{{ name }}{% endblock %}')
    write_page(tmp_path / "own.html", tmp_path / "page.html", name="<b>")
    assert "<h1>&lt;b&gt;</h1>" in (tmp_path / "page.html").read_text("utf-8")


def test_the_browser_tells_of_an_error_in_a_script(page):
    """Every other test of a page counts on this."""
    page.path.write_text('<script type="module">await 0; missing();</script>')
    page.browser.get(page.path.as_uri())
    assert "missing" in str(page.wait(page.take_errors))
