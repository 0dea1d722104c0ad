"""The command and the wheel."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat

from loopscope_explorer import command
from loopscope_explorer.cli import lab

ROOT = Path(__file__).parents[2]


def test_the_lab_never_overwrites_a_users_notebook(tmp_path):
    (first, *_) = lab.copy_notebooks(tmp_path / "new")
    assert nbformat.read(first, 4).cells and len(list(first.parent.iterdir())) == 15
    first.write_text("my edits")
    assert lab.copy_notebooks(tmp_path / "new")[0].read_text() == "my edits"


def test_the_command_explains_its_failures(tmp_path, capsys, monkeypatch):
    (tmp_path / "file").touch()
    assert command.main(["lab", "--folder", str(tmp_path / "file")]) == 1
    assert "cannot write" in capsys.readouterr().err
    monkeypatch.setenv("CC", "no-such-compiler")
    assert command.main(["doctor"]) == 1
    assert "no-such-compiler: DOES NOT WORK" in capsys.readouterr().out


def test_a_wheel_holds_everything(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, ROOT], check=True, capture_output=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    assert {path.name for path in (tmp_path / "site").iterdir() if "-" not in path.name} == {
        "loopscope",
        "loopscope_explorer",
    }
    code = """
import pathlib, loopscope_explorer as package
from loopscope_explorer import command, resources, workloads
from loopscope_explorer.cli import lab
assert all("site" in resources.folder(name).parts[-3:] for name in ("assets", "notebooks"))
assert lab.copy_notebooks(pathlib.Path("mine")) and command.main(["doctor"]) == 0
ex = package.explore(workloads.matmul(4, 5, 6))
ex.save_report("report.html")
ex.schedule.export("out")
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
