"""Links in the Markdown files lead somewhere, and so do the pages that source files name."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE_FOLDERS = (
    ".ci backends bench check cli cmake common core docs examples include io plugins python scripts "
    "sdk tests"
)

CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"`[^`]*`")
LINK_TARGET = re.compile(r"\]\(([^)\s]+)\)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
PATH_IN_DOCS = re.compile(r"\bdocs/[\w/-]+\.(?:md|svg)(?:#[\w-]+)?")


def source_files():
    """Leaves out the files of earlier releases, which name the docs of their own time."""
    paths = [*ROOT.iterdir()]
    for folder in SOURCE_FOLDERS.split():
        paths += (ROOT / folder).rglob("*")
    left_out = re.compile(r"tests/compat/\d|__pycache__")
    return [path for path in paths if path.is_file() and not left_out.search(str(path))]


def prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """The anchors that GitHub gives to a page's headings. It numbers those that repeat."""
    slugs = [
        re.sub(r"[^\w -]", "", LINK_TARGET.sub("", heading).lower()).replace(" ", "-")
        for heading in HEADING.findall(prose(page))
    ]
    repeats = [slugs[:i].count(slug) for i, slug in enumerate(slugs)]
    return {f"{slug}-{repeat}" if repeat else slug for slug, repeat in zip(slugs, repeats)}


def resolves(target, page, folder):
    """Whether `target` exists, where it is written in `page`, and paths start at `folder`."""
    name, _, anchor = target.partition("#")
    path = folder / name if name else page
    return path.exists() and (not anchor or anchor in anchors(path))


def test_every_relative_link_resolves():
    links = [
        (page, target)
        for page in source_files()
        if page.suffix == ".md"
        for target in LINK_TARGET.findall(CODE_SPAN.sub("", prose(page)))
        if "://" not in target
    ]
    assert links
    broken = [f"{page}: {link}" for page, link in links if not resolves(link, page, page.parent)]
    assert not broken, "\n".join(broken)


def test_every_page_that_the_source_names_exists():
    mentions = [
        (file, path)
        for file in source_files()
        if file.suffix != ".md"
        for path in PATH_IN_DOCS.findall(file.read_text("utf-8", "replace"))
    ]
    assert mentions
    broken = [f"{file}: {path}" for file, path in mentions if not resolves(path, file, ROOT)]
    assert not broken, "\n".join(broken)


def test_the_readme_links_to_every_page():
    linked = {ROOT / link for link in LINK_TARGET.findall(prose(ROOT / "README.md"))}
    pages = set((ROOT / "docs").rglob("*.md"))
    assert pages
    assert not pages - linked, "add these pages to the README's table of docs"
