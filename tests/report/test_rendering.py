from t2spectra.report.rendering import write_page


def test_a_template_from_elsewhere_extends_the_base_and_escapes_text(tmp_path):
    (tmp_path / "own.html").write_text('{% extends "base.html" %}{% block title %}{{ name }}{% endblock %}')
    write_page(tmp_path / "own.html", tmp_path / "page.html", name="<b>")
    assert "<h1>&lt;b&gt;</h1>" in (tmp_path / "page.html").read_text("utf-8")
