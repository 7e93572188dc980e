"""Follows a Markdown page as its reader would, and checks that the reader sees what it shows.

Three kinds of code block are steps, and all others are only for reading:

    a `console` block    Each line that starts with `$ ` is run by bash, and must print the lines
                         below it. Among those, a line of `...` stands for any number of lines.
    a `diff` block       changes the file that is named before it.
    any other block      is saved as the file that is named before it, if there is one.

A file is named by ending the text before the block with its name, as in "Save this as `mine.c`:".
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

BLOCK = re.compile(
    r"(?:`(?P<file>[\w-]+\.\w+)`:\n\n)?^```(?P<language>\w*)\n(?P<text>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
COMMAND_AND_OUTPUT = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)

# What depends on the machine. Each match is blanked, in both the shown and the printed output.
VARIES = re.compile(
    r"""
      (portable|avx2|avx512|neon)(-bf16)?,\ \d+\ threads?   # how cpu describes itself
    | (cuda|openblas|opencl),\                              # the optional backends, in a list
    | (?<=selected:\ )(cpu|cuda)                            # what `auto` chooses
    | (?<!\S)(\.\.\.)?/\S*/                                 # the folders of an absolute path
    | ^case\ \d+\ of\ \d+.*\n                               # conform's progress, on a slow machine
    | \b[0-9a-f]{16}\b                                      # a fingerprint of compiled C code
    | \ +[\d.]+%(?=\ \ )                                    # a distance between two models
    """,
    re.VERBOSE | re.MULTILINE,
)

# A command may fail only where the page shows a verdict or an error that says so.
SHOWS_FAILURE = re.compile(r"^(FAILED|cannot judge|rmsnorm( \w+)?:|\w+Error:)", re.MULTILINE)


class Shell:
    """Runs commands one by one. Each sees the variables that the earlier ones exported."""

    def __init__(self, folder, programs):
        self.folder = folder
        self.variables = os.environ | {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        }

    def run(self, command):
        """Returns the exit status, and what a terminal would show."""
        with tempfile.NamedTemporaryFile("r") as exported:
            process = subprocess.run(
                ["bash", "-o", "pipefail", "-c", f"trap 'env -0 >{exported.name}' EXIT; {command}"],
                cwd=self.folder,
                env=self.variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                timeout=600,
                check=False,
            )
            self.variables = dict(each.split("=", 1) for each in exported.read().split("\0")[:-1])
        return process.returncode, process.stdout


def matches(shown, printed):
    pattern = "".join(
        r"(?:.*\n)*" if line.strip() == "..." else re.escape(line)
        for line in VARIES.sub("", shown).splitlines(keepends=True)
    )
    return re.fullmatch(pattern, VARIES.sub("", printed)) is not None


def apply_diff(diff, path):
    lines = diff.splitlines(keepends=True)
    old = "".join(line[1:] for line in lines if not line.startswith("+"))
    new = "".join(line[1:] for line in lines if not line.startswith("-"))
    text = path.read_text("utf-8")
    assert text.count(old) == 1, f"{path.name} must hold this exactly once:\n{old}"
    path.write_text(text.replace(old, new), "utf-8")


def follow(page, folder, programs):
    """Starts in the new folder `folder`, with the folder `programs` first on the PATH."""
    folder = Path(folder)
    folder.mkdir()
    shell = Shell(folder, Path(programs).absolute())
    commands = 0
    for block in BLOCK.finditer(page.read_text("utf-8")):
        if block["language"] == "console":
            for command, shown in COMMAND_AND_OUTPUT.findall(block["text"]):
                status, printed = shell.run(command)
                report = f"{page}\n$ {command}\nexited with {status}, and printed:\n{printed}"
                assert matches(shown, printed), f"{report}\nbut the page shows:\n{shown}"
                assert status == 0 or SHOWS_FAILURE.search(shown), report
                commands += 1
        elif block["language"] == "diff":
            apply_diff(block["text"], folder / block["file"])
        elif block["file"]:
            (folder / block["file"]).write_text(block["text"], "utf-8")
    assert commands, f"{page} has no command to run"
