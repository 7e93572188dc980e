import os
import re
import stat
from pathlib import Path
from xml.etree import ElementTree

import pytest
from cli_helpers import ROWS, WIDTH, f32, faulty, outputs
from command import refusal, run
from tensor_files import write_safetensors

SVG = "{http://www.w3.org/2000/svg}"

pytestmark = pytest.mark.usefixtures("inputs")


def panels():
    """Each panel in map.svg, by its caption."""
    groups = ElementTree.parse("map.svg").getroot().findall(SVG + "g")
    return {"".join(group.find(SVG + "text").itertext()): group for group in groups}


def darkest_cells():
    """For the title of each panel, the path that draws its darkest cells."""
    return {
        caption.split(": ")[0]: list(panel.iter(SVG + "path"))[-1].get("d")
        for caption, panel in panels().items()
    }


def heading():
    root = ElementTree.parse("map.svg").getroot()
    return ["".join(root.find(f"*[@id='{id}']").itertext()) for id in ("title", "sides", "verdict")]


def has_warm_colours():
    colours = re.findall(r"#(\w\w)\w\w(\w\w)'", Path("map.svg").read_text("utf-8"))
    assert colours
    return any(red > blue for red, blue in colours)


def test_a_wrong_element_shows_in_its_place():
    y = outputs("forward x.npy")["y"].values
    name = "<b>&'"
    write_safetensors("right.safetensors", {name: f32(y, [ROWS, WIDTH])})
    y[5 * WIDTH + WIDTH // 2] += 100
    write_safetensors("wrong.safetensors", {name: f32(y, [ROWS, WIDTH])})
    middle_of_row_5 = "M32 5H33v1H32z"  # a panel is 64 cells wide

    run("explain x.npy wrong.safetensors --picture map.svg", status=1)
    assert darkest_cells() == {"y": middle_of_row_5}
    title, sides, verdict = heading()
    assert title == "rmsnorm explain on x.npy"
    assert sides == "wrong.safetensors against the exact result"
    assert verdict.startswith("FAILED: ")
    run("diff right.safetensors wrong.safetensors --picture map.svg", status=1)
    assert darkest_cells() == {name: middle_of_row_5}


def test_check_draws_each_output():
    run("check --weight w.npy --picture map.svg cpu", faulty("weight_twice"), "x.npy", status=1)
    is_dark = {title: bool(path) for title, path in darkest_cells().items()}
    assert is_dark == {"y": False, "dx": True, "dweight": False}
    assert heading()[1:] == ["cpu against weight_twice", "FAILED: weight_twice is wrong"]
    assert re.fullmatch(r"dx: weight_twice is wrong in \d+ of 1152 elements", list(panels())[1])
    assert has_warm_colours()


def test_a_picture_that_passes_has_no_warm_colour():
    run("check --weight w.npy --picture map.svg cpu reference x.npy")
    assert heading()[2] == "passed: both are within bounds, with different bits"
    assert not has_warm_colours()
    run("diff x.npy r.npy --absolute 100 --picture map.svg")
    assert darkest_cells()["array"] and not has_warm_colours()


def test_a_long_name_is_wrapped_between_characters_and_stays_text():
    name = "<語&" * 30
    os.rename("x.npy", name)
    run("diff --picture map.svg r.npy", name, status=1)
    assert heading() == ["rmsnorm diff", f"r.npy against {name}", "FAILED: the files differ"]


def test_diff_draws_a_failing_tensor_that_comes_after_many_that_pass():
    names = [f"t{i:02}" for i in range(12)]
    write_safetensors("first", {name: f32([1]) for name in names})
    second = {name: f32([1.25]) for name in names} | {"t00": f32([1]), "t10": f32([2])}
    write_safetensors("second", second)
    run("diff first second --absolute 0.5 --picture map.svg", status=1)
    assert list(darkest_cells()) == [*names[1:8], "t10"]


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
