"""A MkDocs hook that makes links to the repository's own files work on the site too.

Pages link to files outside `docs/` by relative paths, which is what a reader of the repository
needs. Each such file or folder becomes a page of the site, and the link is pointed there.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

_ROOT = Path(__file__).parent.parent
_OUTWARD_LINK = re.compile(r"\]\(\.\./([^)#]+?)/?\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    # It lies in the root, where forges look for it.
    guide = (_ROOT / "CONTRIBUTING.md").read_text().replace("](docs/", "](")
    files.append(File.generated(config, "contributing.md", content=guide))

    texts = [page.content_string for page in files.documentation_pages()]
    for name in sorted({name for text in texts for name in _OUTWARD_LINK.findall(text)}):
        if (_ROOT / name).exists():  # MkDocs reports a link to anything else as broken.
            content = f"---\nsearch: {{exclude: true}}\n---\n# `{name}`\n\n{_listing(_ROOT / name)}"
            hidden = InclusionLevel.NOT_IN_NAV
            files.append(File.generated(config, _page(name), content=content, inclusion=hidden))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    if page.file.inclusion is InclusionLevel.NOT_IN_NAV:
        return markdown
    return _OUTWARD_LINK.sub(lambda link: f"]({_page(link[1])})", markdown)


def _page(name: str) -> str:
    return posixpath.join("source", f"{name}.md")


def _listing(path: Path) -> str:
    if path.is_file():
        return f"````{path.suffix.lstrip('.')}\n{path.read_text()}````\n"
    sources = sorted(each for each in path.rglob("*") if each.suffix in (".py", ".toml"))
    return "\n".join(f"## `{each.relative_to(path)}`\n\n{_listing(each)}" for each in sources)
