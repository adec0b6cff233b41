"""Build site/ with Sphinx, from the Markdown pages and the installed package's docstrings.

Any warning, such as a broken link or a page that the README does not list, fails the build.
"""

import inspect
import re
import shutil
import sys
import tempfile
from pathlib import Path

from sphinx.cmd.build import build_main

import postclust
from postclust._covariance.rows import RowCovariance

ROOT = Path(__file__).parent.parent
SETTINGS = {
    "project": "postclust",
    "release": postclust.__version__,
    "extensions": [
        "myst_parser",
        "sphinx.ext.autodoc",
        "sphinx.ext.autosummary",
        "numpydoc",
    ],
    "html_theme": "furo",
    "html_title": "postclust",
    "html_copy_source": False,
    "html_show_copyright": False,
    "myst_heading_anchors": 4,
    # A name between single backticks links to its entry, if it has one.
    "default_role": "py:obj",
    "autodoc_member_order": "bysource",
    "autodoc_typehints": "none",
    "autosummary_generate": False,
    "smartquotes": False,
    "numpydoc_show_class_members": False,
    "numpydoc_class_members_toctree": False,
    "html_static_path": ["static"],
    "html_css_files": ["wide.css"],
    "toc_object_entries_show_parents": "hide",
}


def entry(name: str) -> str:
    """The directive that documents a public name."""
    item = getattr(postclust, name)
    if inspect.isfunction(item):
        return f".. autofunction:: {name}\n"
    members = "   :members:\n   :inherited-members: BaseException, tuple\n"
    if inspect.ismodule(item):
        return f".. automodule:: postclust.{name}\n{members}"
    # Users do not construct results, nor call the methods of a row covariance.
    signature = "" if "Parameters\n" in item.__doc__ else "()"
    return f".. autoclass:: {name}{signature}\n{members * (not issubclass(item, RowCovariance))}"


def api_pages() -> dict[str, str]:
    """A page for each public name, and a list of them."""

    def page(title: str, body: str) -> str:
        return f"{title}\n{'=' * len(title)}\n\n.. currentmodule:: postclust\n\n{body}"

    names = sorted((name for name in postclust.__all__ if name[0] != "_"), key=str.lower)
    pages = {f"api/postclust.{name}.rst": page(name, entry(name)) for name in names}
    listing = ".. autosummary::\n   :toctree:\n   :nosignatures:\n\n"
    pages["api/index.rst"] = page("API reference", listing + "".join(f"   {n}\n" for n in names))
    return pages


def markdown_pages() -> dict[str, str]:
    """The README as the home page, whose table of pages gives the menu, and the other pages."""
    readme = (ROOT / "README.md").read_text("utf-8")
    table = "\n".join(re.findall(r"^\| *\[.*", readme, re.MULTILINE))
    guides = dict.fromkeys(re.findall(r"\]\((docs/[^)#]+)\.md\)", table))
    menu = "\n".join([*guides, "examples", "CHANGELOG", "api/index"])
    examples = (
        f"## {path.name}\n\n```python\n{path.read_text('utf-8')}```\n"
        for path in sorted(ROOT.glob("examples/*.py"))
    )
    pages = {
        path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
        for path in [ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]
    }
    pages["index.md"] = f"{readme}\n```{{toctree}}\n:hidden:\n\n{menu}\n```\n"
    pages["examples.md"] = "\n".join(["# Examples\n", *examples])
    for name, text in pages.items():
        text = re.sub(r"\]\((\.\./)?examples[^)]*\)", "](/examples.md)", text)
        pages[name] = re.sub(r"\]\((\.\./)?README\.md", "](/index.md", text)
    return pages


if __name__ == "__main__":
    shutil.rmtree(ROOT / "site", ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "source"
        shutil.copytree(ROOT / "docs", source / "docs")
        (source / "api").mkdir()
        (source / "static").mkdir()
        # Code is 100 characters wide.
        (source / "static" / "wide.css").write_text(
            "@media (width > 90em) {.content {width: 56em}}"
        )
        settings = "".join(f"{name} = {value!r}\n" for name, value in SETTINGS.items())
        for name, text in ({"conf.py": settings} | markdown_pages() | api_pages()).items():
            (source / name).write_text(text, "utf-8")
        options = ["--quiet", "--fail-on-warning", "--doctree-dir", f"{folder}/cache"]
        sys.exit(build_main([*options, str(source), str(ROOT / "site")]))
