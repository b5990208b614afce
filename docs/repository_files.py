"""A MkDocs hook that makes links to the repository's own files work on the site too.

Pages link to files outside `docs/` by relative paths, which is what a reader of the repository
needs. Each such file becomes a page of the site, and the link is pointed there.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.utils import get_relative_url

_DOCS = Path(__file__).resolve().parent
_ROOT = _DOCS.parent
_GUIDE = _ROOT / "CONTRIBUTING.md"  # It lies in the root, where forges look for it.
_LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[)#])")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    def add(path: Path) -> None:
        inclusion = InclusionLevel.INCLUDED if path == _GUIDE else InclusionLevel.NOT_IN_NAV
        file = File.generated(config, _address(path), content="", inclusion=inclusion)
        files.append(file)  # First, since the files that it links to may link back.
        file.content_string = relinked(path) if path.suffix == ".md" else _as_code(path)

    def relinked(page: Path) -> str:
        def relink(link: re.Match[str]) -> str:
            target = (page.parent / link[0]).resolve()
            if not target.is_file():
                return link[0]  # MkDocs reports it as broken.
            if _address(target) not in files.src_uris:
                add(target)
            return get_relative_url(_address(target), _address(page))

        return _LINK.sub(relink, page.read_text(encoding="utf-8"))

    pages = files.documentation_pages()
    add(_GUIDE)
    for page in pages:
        page.content_string = relinked(_DOCS / page.src_uri)
    return files


def _address(path: Path) -> str:
    if path == _GUIDE:
        return "contributing.md"
    if path.is_relative_to(_DOCS):
        return path.relative_to(_DOCS).as_posix()
    return f"source/{path.relative_to(_ROOT).as_posix().removesuffix('.md')}.md"


def _as_code(path: Path) -> str:
    code = path.read_text(encoding="utf-8")
    return f"# `{path.relative_to(_ROOT)}`\n\n````{path.suffix.lstrip('.')}\n{code}````\n"
