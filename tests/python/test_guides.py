"""The guides do what they say. test_packaging.py follows the README, in each new install."""

import sysconfig

import pytest
from support import CHECKOUT
from walkthrough import follow

PAGES = [*sorted((CHECKOUT / "docs/guide").glob("*.md")), CHECKOUT / "docs/reference/numerics.md"]
PROGRAMS = sysconfig.get_path("scripts")  # this environment's `python` and `rmsnorm`


def as_parameter(page):
    downloads = "from_pretrained" in page.read_text("utf-8")
    return pytest.param(page, id=page.stem, marks=[pytest.mark.download] if downloads else [])


@pytest.mark.parametrize("page", [as_parameter(page) for page in PAGES])
def test_a_reader_sees_what_the_page_shows(page, tmp_path):
    follow(page, tmp_path / "empty", PROGRAMS)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```sh\ntrue\n```\n", "no command"),
        ("```console\n$ echo one\ntwo\n```\n", "but the page shows"),
        ("```console\n$ echo unmentioned\n```\n", "but the page shows"),
        ("```console\n$ seq 3\n...\n2\n```\n", "but the page shows"),
        ("```console\n$ false | cat\n```\n", "exited with 1"),
        ("`a.c`:\n\n```c\nold\n```\n`a.c`:\n\n```diff\n-other\n+new\n```\n", "exactly once"),
    ],
)
def test_a_wrong_page_fails(text, complaint, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(text)
    with pytest.raises(AssertionError, match=complaint):
        follow(page, tmp_path / "empty", PROGRAMS)
