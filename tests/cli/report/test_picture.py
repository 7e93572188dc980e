import os
import stat
from pathlib import Path
from xml.etree import ElementTree

import pytest
from cli_helpers import ROWS, WIDTH, f32, faulty, outputs
from command import refusal, run
from tensor_files import write_safetensors

SVG = "{http://www.w3.org/2000/svg}"

pytestmark = pytest.mark.usefixtures("inputs")


def darkest_cells():
    """For the title of each panel in map.svg, the path that draws its darkest cells."""
    panels = ElementTree.parse("map.svg").getroot().findall(SVG + "g")
    return {
        panel.find(SVG + "text").text: list(panel.iter(SVG + "path"))[-1].get("d")
        for panel in panels
    }


def test_a_wrong_element_shows_in_its_place():
    y = outputs("forward x.npy")["y"].values
    name = "<b>&'"
    write_safetensors("right.safetensors", {name: f32(y, [ROWS, WIDTH])})
    y[5 * WIDTH + WIDTH // 2] += 100
    write_safetensors("wrong.safetensors", {name: f32(y, [ROWS, WIDTH])})
    middle_of_row_5 = "M32 5H33v1H32z"  # a panel is 64 cells wide

    run("explain x.npy wrong.safetensors --picture map.svg", status=1)
    assert darkest_cells() == {"y": middle_of_row_5}
    run("diff right.safetensors wrong.safetensors --picture map.svg", status=1)
    assert darkest_cells() == {name: middle_of_row_5}


def test_check_draws_each_output():
    run("check --weight w.npy --picture map.svg cpu", faulty("weight_twice"), "x.npy", status=1)
    is_dark = {title: bool(path) for title, path in darkest_cells().items()}
    assert is_dark == {"y": False, "dx": True, "dweight": False}


def test_a_link_is_followed_and_the_file_keeps_its_permissions():
    Path("old.svg").write_text("old")
    os.chmod("old.svg", 0o600)
    os.symlink("old.svg", "link.svg")
    run("diff x.npy x.npy --picture link.svg")
    assert Path("link.svg").is_symlink()
    assert Path("old.svg").read_text().endswith("</svg>\n")
    assert stat.S_IMODE(os.stat("old.svg").st_mode) == 0o600


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        ("dangling.svg", "a link to nothing"),
        ("pipe.svg", "not a regular file"),
        ("absent/map.svg", "cannot write absent/map.svg"),
    ],
)
def test_what_cannot_be_written_is_refused_before_any_input_is_opened(picture, message):
    os.symlink("absent", "dangling.svg")
    os.mkfifo("pipe.svg")
    assert message in refusal("diff absent absent --picture", picture)


def test_the_built_in_cases_have_no_picture():
    assert "need X" in refusal("check cpu reference --picture map.svg")
