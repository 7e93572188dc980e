"""Builds plugins/rust outside the tree, as the manual says to, with the cargo in $CARGO."""

import os
import shutil
import subprocess
from pathlib import Path

from command import run, run_json

EXAMPLE = Path(__file__).parents[3] / "plugins/rust"
CARGO = Path(os.environ["CARGO"])


def build(folder, edits=None):
    """Returns the library's path. Each key of `edits` is first replaced in lib.rs."""
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("target"))
    source = (folder / "src/lib.rs").read_text("utf-8")
    for old, new in (edits or {}).items():
        assert old in source
        source = source.replace(old, new)
    (folder / "src/lib.rs").write_text(source, "utf-8")
    path = f"{CARGO.parent}:{os.environ['PATH']}"  # so that cargo finds its own rustc
    command = [CARGO, "build", "--release", "--offline", "--target-dir", "target"]
    subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, check=True)
    return folder / "target/release/librmsnorm_rust.so"


def test_it_conforms_once_its_file_has_the_name_that_the_error_gives(tmp_path):
    library = build(tmp_path)
    search = {"RMSNORM_PLUGIN_PATH": str(library.parent)}
    refusal = run("check cpu rust", env=search, status=2).stderr
    assert f"{library} is not named as a plugin must be; rename it to rmsnorm-rust.so" in refusal

    shutil.copy(library, library.with_name("rmsnorm-rust.so"))
    report = run_json("conform rust", env=search)
    assert report["conforms"] and not report["forward_only"]
    assert report["refused"] == 0
    assert set(report["fingerprints"]) >= {"f32", "bf16", "weight-offset"}


def test_it_can_be_forward_only_and_a_panic_is_an_error(tmp_path):
    edits = {
        "Some(backward),": "None,",
        "fn forward_rows(call: &Call) {": (
            'fn forward_rows(call: &Call) { assert!(call.width < 999, "width {}", call.width);'
        ),
    }
    report = run_json("conform --quick", build(tmp_path, edits), status=1)
    assert report["forward_only"] and report["passed"] > 0 and report["accident"] is None
    (finding,) = report["findings"]
    assert "rust: width " in finding["detail"]
