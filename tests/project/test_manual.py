"""The manual builds, lacks no public name, and its examples print what it shows."""

import inspect
import re
import runpy
import shutil
import subprocess
import sys
import zlib
from importlib import import_module
from pathlib import Path

import pytest

from helpers import require
from loopscope import limits
from loopscope_explorer import Explorer, course
from loopscope_explorer.benchmarks.browser import chromium, find_chromium

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


@pytest.mark.parametrize("page", sorted(name for name, text in PAGES.items() if "```python" in text))
def test_the_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, block in re.findall(r"```(python|text)\n(.*?)```", PAGES[page], re.S):
        if language == "python":
            capsys.readouterr()
            exec(block, names)
        else:
            assert capsys.readouterr().out == block
    for each in names.values():
        if isinstance(each, Explorer):
            each.close()


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "docs", tmp_path / "docs", ignore=shutil.ignore_patterns("_build", "generated"))
    shutil.copytree(ROOT / "assets", tmp_path / "assets")
    subprocess.run(
        [sys.executable, "-m", *runpy.run_path(ROOT / "start.py")["OTHER_TOOLS"]["manual"], "-q"],
        cwd=tmp_path,
        check=True,
    )
    return tmp_path / "docs/_build"


@pytest.mark.xdist_group("manual")
def test_its_search_puts_the_right_page_first(manual):
    pages = {
        "fuse two loops": "steps.html",
        "export to C": "export.html",
        "load an ONNX model": "onnx.html",
        "grade homework": "teaching.html",
    }
    with chromium(require(find_chromium(), "Chromium")) as browser:
        page, found = browser.new_page(), {}
        for query in pages:
            page.goto(f"{(manual / 'search.html').as_uri()}?q={query}")
            found[query] = page.locator("ul.search li > a").first.get_attribute("href").partition("#")[0]
    assert found == pages


@pytest.mark.xdist_group("manual")
def test_it_builds_and_describes_every_public_name(manual):
    inventory = zlib.decompress((manual / "objects.inv").read_bytes().split(b"\n", 4)[4]).decode()
    listed, reference = (
        set(re.findall(r"^\S+", inventory, re.M)),
        runpy.run_path(ROOT / "docs/generators/api_reference.py"),
    )
    public = {}
    for path in (*ROOT.glob("core/**/*.py"), *ROOT.glob("explorer/**/*.py")):
        if re.search(r"^__all__ =", path.read_text(encoding="utf-8"), re.M):
            module = import_module(".".join(path.relative_to(ROOT).with_suffix("").parts[1:]).removesuffix(".__init__"))
            public |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    for name, owner in [each for each in public.items() if inspect.isclass(each[1])]:
        public |= {f"{name}.{member}": getattr(owner, member) for member in reference["members"](owner)}
    assert len(public) > 250 and [name for name, each in public.items() if name not in listed or not each.__doc__] == []


def test_the_stated_limits_are_the_real_ones():
    counts = {name: value for name, value in vars(limits).items() if name.isupper() and not name.startswith("_")}
    spelled = {"ELEMENTS": f"2{str(counts['ELEMENTS'].bit_length() - 1).translate(str.maketrans('56', '⁵⁶'))}"}
    spelled["FILE_BYTES"] = f"{limits.FILE_BYTES >> 20} MB"
    assert [name for name, n in counts.items() if f"| {spelled.get(name, f'{n:,}')}" not in PAGES["limits.md"]] == []
    assert all(f"`{name}`" in PAGES["teaching.md"] for name in course.EXERCISES)
