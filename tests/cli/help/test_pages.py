"""--help and the man page."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from cli_helpers import ROOT, command_names, items_of, options_of
from command import COMMAND, refusal, run


@pytest.fixture(scope="module")
def pages():
    """The help of each command, and under "" that of the program."""
    return {name: run(f"help {name}").stdout for name in ["", *command_names()]}


def test_each_way_to_ask_gives_the_same_help(pages):
    for name, page in pages.items():
        for line in f"{name} --help", f"{name} -h", f"--help {name}":
            assert run(line).stdout == page
    assert refusal("") == pages[""]


def test_help_fits_a_terminal(pages):
    for page in pages.values():
        assert page.isascii()
        for line in page.splitlines():
            assert len(line) <= 80 and line == line.rstrip() and line.count("`") % 2 == 0, line


def test_every_option_is_described_in_words(pages):
    for name, page in pages.items():
        options = options_of(page)
        assert "--help" in options
        for option, meaning in options.items():
            assert re.fullmatch(r"[A-Z]\w*( \S+){2,}", meaning), (name, option, meaning)
            assert not meaning.startswith(("Default", "Of ", "Is ")), (name, option, meaning)


def test_every_option_in_the_help_is_accepted(pages):
    """The parser stops at the missing value, or else at the --help."""
    command_by_term = {term: name for name, page in pages.items() for term, _ in items_of(page)}
    assert "--eps E" in command_by_term and "--json" in command_by_term
    for term, name in command_by_term.items():
        if takes_value := re.search(r"(--[a-z-]+) \S", term):
            assert f"{takes_value[1]} needs a value" in refusal(name, takes_value[1])
        elif term.startswith("--"):
            assert run(name, term, "--help").stdout == pages[name]


def test_every_command_has_examples_that_parse(pages):
    for name, page in pages.items():
        examples = page.split("Examples:\n")[1].split("\n\n")[0].splitlines()
        assert examples
        for example in examples:
            words = shlex.split(example.split("|")[0])
            words = words[words.index("rmsnorm") + 1 :]
            assert words[0] == name or not name
            assert run("", *words, "--help").stdout == pages[words[0]]


def variables_in_the_source():
    """Finds names that are given to a function such as getenv, and any string that is one of ours."""
    pattern = r'(?:getenv|environ|variable)[\w.]*[(\[](?:\w+, )?b?"([A-Z]\w+)"|"(RMSNORM_\w+)=?"'
    parts = "backends", "check", "cli", "common", "core", "io", "plugins", "python"
    suffixes = {".c", ".h", ".cpp", ".cu", ".cuh", ".py", ".rs"}
    files = [path for part in parts for path in (ROOT / part).rglob("*") if path.suffix in suffixes]
    files.remove(ROOT / "cli/help/pages.c")
    return {a or b for path in files for a, b in re.findall(pattern, path.read_text("utf-8"))}


def test_the_help_has_exactly_the_variables_that_are_read(pages):
    listed = {name for name, _ in items_of(pages[""].split("Environment:")[1].split("\n\n")[0])}
    read_by_a_library_that_we_use = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"}
    assert listed == variables_in_the_source() | read_by_a_library_that_we_use
    manual = (ROOT / "docs/reference/cli.md").read_text("utf-8")
    assert all(f"`{name}`" in manual for name in listed)


def test_the_help_has_every_instruction_set(pages):
    source = (ROOT / "backends/cpu/device.c").read_text("utf-8")
    names = set(re.findall(r'\{"([\w-]+)", \w+_KERNELS', source))
    assert "portable" in names
    assert names <= set(re.findall(r"[\w-]+", dict(items_of(pages[""]))["RMSNORM_CPU_ISA"]))


def test_the_reference_page_has_every_command_and_option(pages):
    manual = (ROOT / "docs/reference/cli.md").read_text("utf-8")
    for name, page in pages.items():
        assert f"`rmsnorm {name}" in manual
        assert set(options_of(page)) <= set(re.findall(r"--[a-z-]+", manual))


@pytest.mark.parametrize("device", ["utf8", "ascii", "ps"])
def test_groff_has_no_warning(device):
    source = run("help --man").stdout
    groff = ["groff", "-man", "-ww", "-z", f"-T{device}"]
    result = subprocess.run(groff, input=source, capture_output=True, text=True, check=True)
    assert result.stderr == ""


def test_nothing_in_the_man_page_is_left_to_typography():
    """Some systems render these as look-alikes, which a shell does not understand."""
    text = re.sub(r"\\-|^\..*", "", run("help --man").stdout, flags=re.MULTILINE)
    assert "--" not in text and not set(text) & set("-'`\"^~")


def words(text):
    return " ".join(text.replace("`", "").split())


def test_an_install_has_the_completion_and_a_man_page_with_all_of_the_help(pages):
    build = Path(COMMAND).parents[1]
    subprocess.run(["cmake", "--install", build / "cli", "--prefix", "prefix"], check=True)
    completion = Path("prefix/share/bash-completion/completions/rmsnorm")
    assert completion.read_bytes() == (ROOT / "cli/help/rmsnorm.bash").read_bytes()

    # man looks for share/man beside each bin/ of the PATH.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("MAN")}
    variables["PATH"] = f"{os.path.abspath('prefix/bin')}:{variables['PATH']}"
    variables |= {"LC_ALL": "C.UTF-8", "MANWIDTH": "1000"}
    man = subprocess.run(["man", "rmsnorm"], env=variables, capture_output=True, check=True)
    assert man.stderr == b""
    manual = words(man.stdout.decode("ascii"))
    assert run("--version").stdout.strip() in manual
    for page in pages.values():
        usage, description = page.removeprefix("Usage:").split("\n\n")[:2]
        examples = page.split("Examples:\n")[1].split("\n\n")[0]
        for part in usage, description, examples, *map(" ".join, items_of(page)):
            assert words(part) in manual
