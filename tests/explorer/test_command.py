"""The command as users type it: after the README's set-up, with JupyterLab's options, and on files of any name."""

import io
import os
import re
import runpy
import shlex
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

import loopscope as ls
from helpers import matmul, require_module
from loopscope import invocation
from loopscope.export.project import default_name
from loopscope_explorer import command, explore
from loopscope_explorer.cli import lab
from loopscope_explorer.exports import exported
from making import make

ROOT = Path(__file__).parents[2]


def settings_of(*options):
    """What Jupyter's server makes of its command line. Nothing is started."""
    from jupyter_server.serverapp import ServerApp
    from jupyterlab.labapp import LabApp

    server = ServerApp()
    server.aliases.update(LabApp.aliases)
    server.parse_command_line(lab.with_defaults(ROOT / "notebooks" / "first.ipynb", options))
    return server


@pytest.mark.parametrize("option", ["--ip", "--ServerApp.ip"])
@pytest.mark.parametrize("joint", [" ", "="])
def test_an_option_for_jupyterlab_replaces_our_default(option, joint):
    server = settings_of("--no-browser", *f"{option}{joint}localhost --port{joint}9000".split())
    assert (server.ip, server.port, server.root_dir) == ("localhost", 9000, str(ROOT / "notebooks"))
    assert server.config.LabApp.default_url == "/lab/tree/first.ipynb"


def test_every_default_of_the_lab_can_be_replaced():
    assert settings_of().ip == settings_of("--NotebookApp.port=9000").ip == "127.0.0.1"
    for options in (["--notebook-dir", str(ROOT)], [f"--ServerApp.root_dir={ROOT}"], [str(ROOT)]):
        server = settings_of(*options)
        assert server.root_dir == str(ROOT) and "default_url" not in server.config.LabApp
    for name in ("default_url", "news_url", "check_for_updates_class"):
        assert settings_of(f"--LabApp.{name}", "mine").config.LabApp[name] == "mine"


@pytest.mark.parametrize("installed", [True, False])
def test_suggested_commands_run_in_this_environment_whatever_the_path(installed, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    if not installed:
        monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    suggested = invocation.loopscope_command("--version")
    assert subprocess.check_output(suggested, shell=True, text=True).strip() == ls.__version__
    pip = re.search(r'`(.*) install "\.\[cuda\]"`', invocation.how_to_install("cuda"))[1]
    assert Path(shlex.split(pip, posix=os.name != "nt")[0]).is_relative_to(sys.prefix)


def test_a_command_that_is_on_the_path_is_suggested_by_its_name(monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"))
    assert invocation.loopscope_command("doctor") == "loopscope doctor"


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{e}.md" for e in ("export", "gpu", "guide", "limits", "running"))]
)
def test_the_manuals_commands_work_after_the_readmes_set_up(page):
    text, known = (ROOT / page).read_text(encoding="utf-8"), {"lab", "doctor", "tune", "export", "grade", "bench"}
    for paragraph in text.split("\n\n"):
        if re.search(rf"\bloopscope ({'|'.join(known)})\b", paragraph):
            assert "environment of your own" in " ".join(paragraph.split())
    assert set(re.findall(r"start\.py ([a-z]+)", text)) <= known | {"test", "manual"}


def test_start_py_installs_what_a_command_needs_and_keeps_cuda_12(tmp_path):
    extras_for = runpy.run_path(ROOT / "start.py")["extras_for"]
    extras_for.__globals__["ENVIRONMENT"] = tmp_path
    assert extras_for("grade", ["one-copy", "hand-ins"]) == ["onnx", "opencl", "pretrained"]
    assert {"cluster", "cuda"} < set(extras_for("tune", ["a.onnx", "--scheduler", "tls://a:1", "--target=cuda"]))
    site = "Lib/site-packages" if os.name == "nt" else "lib/python3.11/site-packages"
    (tmp_path / site / "cuda_bindings-12.9.4.dist-info").mkdir(parents=True)
    assert {"cuda", "cuda12"} & set(extras_for("test", [])) == {"cuda12"}


def test_any_file_name_gives_an_export_that_builds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for stem in ("exp", "int", "ls", "ls_a", "net_run", "a_t", "N_MAX", "模型", "x" * 200):
        ls.Schedule(matmul(2, 3, 4)).split("C", "i", 2).save(f"{stem}.json")
        assert command.main(["export", f"{stem}.json", "-o", "out"]) == 0
    assert make(tmp_path / "out", "CFLAGS=-O1 -Werror").returncode == 0 and len(list(tmp_path.glob("out/*.a"))) == 9
    os.rename("exp.json", "bare")
    assert command.main(["export", "bare"]) == 0 and (tmp_path / "bare_export" / "bare.c").exists()
    assert [default_name(stem) for stem in ("my net", "3d", "exp")] == ["my_net", "model_3d", "model_exp"]


def test_a_model_named_like_a_c_function_is_exported_by_the_command_and_the_explorer(tmp_path, monkeypatch):
    onnx = require_module("onnx")
    monkeypatch.chdir(tmp_path)
    text = '<ir_version: 8, opset_import: ["" : 17]> exp (float[4] x) => (float[4] y) { y = Exp(x) }'
    onnx.save(onnx.parser.parse_model(text), "exp.onnx")
    assert command.main(["export", "exp.onnx"]) == 0
    assert "model_exp: correct" in make(tmp_path / "model_exp", "check").stdout
    explorer = explore("exp.onnx")
    try:
        zipfile.ZipFile(io.BytesIO(exported(explorer._bench.session, "c")[1])).extractall()
    finally:
        explorer.close()
    assert "kernel: correct" in make(tmp_path / "kernel", "check").stdout
