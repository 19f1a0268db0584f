"""What mkdocs needs to build pages and docstrings that are written to be read in the checkout."""

import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.exceptions import PluginError


def on_page_markdown(markdown: str, *, page: Any, **_: Any) -> str:
    """A link to a source file is checked and becomes text, since the site has no source files."""

    def unlink(link: re.Match) -> str:
        if not (Path(__file__).parents[1] / link[2]).exists():
            raise PluginError(f"{page.file.src_uri}: there is no {link[2]}")
        return link[1]

    return re.sub(r"\[([^\]]+)\]\(\.\./([^)#]+)[^)]*\)", unlink, markdown)


class FenceDoctests(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if docstring := obj.docstring:
            docstring.value = re.sub(
                r"(?m)^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", docstring.value
            )
