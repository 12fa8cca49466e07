"""Make pages that are written as plain Markdown work in the manual's web site.

MkDocs calls the functions whose names start with `on_`. They do three things:

- A page may link to a file outside docs/, such as the changelog. The site gets a copy of that
  file in its folder `repository`.
- A notebook becomes a page, so that it can be read and searched.
- Anchors and tables follow GitHub's rules where those of MkDocs differ.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from pymdownx.slugs import slugify

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
OUTSIDE_DOCS = "repository"
# The path of a link to a file, without its anchor. An address has a colon, and is left alone.
LINK = re.compile(r"(?<=\]\()[^():#\s]+(?=[#)])")
CODE_SPAN = re.compile(r"`[^`]*`")
# A browser shows these, or has a program for them. It shows any other file as plain text.
KEPT_SUFFIXES = {".md", ".png", ".svg", ".pdf", ".csv"}

# The file in the repository that each added page is made from, by the page's path in the site.
_sources: dict[str, Path] = {}


def on_config(config: MkDocsConfig) -> None:
    """Give each heading the anchor that GitHub gives it."""
    config.mdx_configs["toc"]["slugify"] = slugify(case="lower")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add a page for each notebook, and a copy of each linked file that lies outside docs/."""
    for notebook in DOCS.rglob("*.ipynb"):
        if ".ipynb_checkpoints" not in notebook.parts:
            _add(files, config, notebook, _notebook_page(notebook))

    unread = list(DOCS.rglob("*.md"))
    while unread:
        for target in _linked_files(unread.pop()):
            if files.get_file_from_path(_site_path(target)) is None:
                _add(files, config, target, target.read_bytes())
                if target.suffix == ".md":
                    unread.append(target)
    return files


def on_page_markdown(markdown: str, page: Page, **unused: Any) -> str:
    """Point a page's links at the files of the site, and mend its tables."""
    own_path = page.file.src_uri
    source = _sources.get(own_path, DOCS / own_path)

    def site_link(link: re.Match[str]) -> str:
        target = (source.parent / link[0]).resolve()
        if not _is_in_repository(target) or target == source:
            return link[0]  # a strict build reports it if it is broken
        relative = os.path.relpath(_site_path(target), Path(own_path).parent)
        return Path(relative).as_posix()

    lines = LINK.sub(site_link, markdown).split("\n")
    return "\n".join(map(_without_escaped_bars, lines))


def _add(files: Files, config: MkDocsConfig, source: Path, content: str | bytes) -> None:
    path = _site_path(source)
    _sources[path] = source
    files.append(File.generated(config, path, content=content))


def _is_in_repository(path: Path) -> bool:
    return path.is_relative_to(ROOT) and path.is_file()


def _linked_files(page: Path) -> list[Path]:
    """Return the files of the repository to which a Markdown file links."""
    links = LINK.findall(page.read_text(encoding="utf-8"))
    targets = [(page.parent / link).resolve() for link in links]
    return list(filter(_is_in_repository, targets))


def _site_path(source: Path) -> str:
    """Return the path that a file of the repository has in the site."""
    if source.suffix == ".ipynb":
        source = source.with_suffix(".md")
    if source.is_relative_to(DOCS):
        return source.relative_to(DOCS).as_posix()

    # MkDocs leaves out the files whose names start with a dot.
    parts = [part.lstrip(".") for part in source.relative_to(ROOT).parts]
    path = "/".join([OUTSIDE_DOCS, *parts])
    return path if source.suffix in KEPT_SUFFIXES else f"{path}.txt"


def _without_escaped_bars(line: str) -> str:
    """Unescape the bars in a table row's code. GitHub needs the escape, and MkDocs prints it."""
    if not line.startswith("|"):
        return line
    return CODE_SPAN.sub(lambda code: code[0].replace(r"\|", "|"), line)


def _notebook_page(notebook: Path) -> str:
    """Return a notebook's text, code and stored output as Markdown."""
    blocks = []
    for cell in json.loads(notebook.read_text(encoding="utf-8"))["cells"]:
        text = "".join(cell["source"])
        if cell["cell_type"] == "code":
            blocks.append(f"```python\n{text}\n```")
            blocks += map(_output_block, cell["outputs"])
        else:
            blocks.append(text)
    blocks.insert(1, f"[Download this notebook]({notebook.name}) to run it in Jupyter.")
    return "\n\n".join(blocks)


def _output_block(output: dict[str, Any]) -> str:
    """Return one output of a notebook's cell as a picture or as a block of text."""
    data = output.get("data", {})
    if "image/png" in data:
        picture = "".join(data["image/png"]).replace("\n", "")
        return f"![The figure that the code above draws](data:image/png;base64,{picture})"
    text = "".join(output.get("text") or data.get("text/plain", ""))
    return f"````text\n{text.rstrip()}\n````"  # four marks, since the output may have three
