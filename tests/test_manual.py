"""All the code that users are shown runs, and the stubs describe the built module."""

import doctest
import importlib
import pkgutil
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from support import output_of

import postclust as pc

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
MODULES = [module.name for module in pkgutil.walk_packages(pc.__path__, "postclust.")]

pytestmark = pytest.mark.usefixtures("pyplot")


@pytest.fixture(autouse=True)
def _in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out


def test_penguins_example_shows_what_it_says(capsys):
    runpy.run_path(str(ROOT / "examples" / "penguins.py"))
    rows = re.findall(r"\d vs \d +(\S+) +(\S+) +(\S+)", capsys.readouterr().out)
    naive, selective, valley = ([float(p) for p in column] for column in zip(*rows, strict=True))
    assert max(naive) < 1e-3
    assert min(selective[:3]) > 0.05 > min(selective[3:])
    assert min(valley[:3]) > 0.05
    assert sorted(valley[3:])[1] < 1e-20


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_code_of_page(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # The padding makes a traceback give the page's own line numbers.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_of_page(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name):
    assert not doctest.testmod(importlib.import_module(name)).failed


def test_stubs_match_the_built_module(tmp_path):
    config = tmp_path / "mypy.ini"
    config.write_text("[mypy]\nfollow_imports = silent\nignore_missing_imports = True\n")
    # PyO3 adds `__all__` by itself. Each name in it is still checked.
    (tmp_path / "allowed").write_text("postclust._core.__all__\n")
    command = ["-m", "mypy.stubtest", "postclust._core", "--allowlist", "allowed"]
    command += ["--mypy-config-file", config]
    run = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_import_loads_no_other_package():
    code = (
        "import sys, numpy; before = set(sys.modules); import postclust; "
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = output_of(code).split()
    assert set(loaded) - sys.stdlib_module_names - {"numpy"} == {"postclust"}
