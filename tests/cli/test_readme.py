from cli_helpers import ROOT


def test_the_readme_shows_the_example_that_is_tested():
    example = (ROOT / "examples/normalize.c").read_text("utf-8")
    assert example in (ROOT / "README.md").read_text("utf-8")
