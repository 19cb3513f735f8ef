"""The `workbench` command."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from workbench.cli import main
from workbench.examples.power_iteration import PowerIteration

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture
def eigen(tmp_path, capsys):
    def eigen(text, *options):
        (tmp_path / "m.csv").write_text(text)
        status = main(["eigen", str(tmp_path / "m.csv"), *options])
        return status, *capsys.readouterr()

    return eigen


@pytest.fixture
def launches(monkeypatch):
    """The command lines that JupyterLab would have been started with."""
    started = []
    monkeypatch.setattr(
        "jupyterlab.labapp.LabApp.launch_instance", lambda argv: started.append(argv)
    )
    return started


def test_eigen_prints_the_answer(eigen):
    status, out, err = eigen("-3,-2\n1,0\n")
    assert (status, err) == (0, "")
    assert out.startswith("eigenvalue   -2\n")


def test_eigen_says_what_it_left_out_even_if_the_rest_is_refused(eigen):
    status, out, err = eigen("a,b\n3,2\n-1,0\n")
    assert (status, err) == (0, "workbench: Left out line 1 (the header: a, b).\n")
    assert out.startswith("eigenvalue   2\n")
    status, _, err = eigen("a,b\n3,2\n")
    assert status == 2
    assert "Left out line 1" in err and "not square" in err


def test_eigen_on_an_emulated_gpu_saves_a_trace(eigen, tmp_path):
    trace = tmp_path / "trace.json"
    status, out, _ = eigen("3,2\n-1,0\n", "--device=gpu", "--emulate", f"--trace={trace}")
    assert status == 0
    assert "GPU:0" in out.splitlines()[-1]
    assert "y" in {event.get("name") for event in json.loads(trace.read_text())["traceEvents"]}


@pytest.mark.filterwarnings("default")
def test_eigen_warns_in_one_line_of_a_missing_device(eigen):
    status, _, err = eigen("3,2\n-1,0\n", "--device=gpu:99")
    assert status == 0
    assert err.startswith("workbench: warning: ")
    assert err.count("\n") == 1


@pytest.mark.parametrize(
    ("text", "options", "why"),
    [("0,1\n1,0\n", [], "tie"), ("3,2\n-1,0\n", ["--max-steps=3"], "Too few steps")],
)
def test_eigen_without_an_answer_exits_with_1(eigen, text, options, why):
    status, out, _ = eigen(text, *options)
    assert status == 1
    assert out.startswith("No dominant eigenvalue")
    assert why in out


@pytest.mark.parametrize(
    ("text", "options", "why"),
    [
        ("", [], "empty"),
        ("5,2,3\n", [], "not square"),
        ("nan,1\n1,1\n", [], "NaN"),
        ("1\n", ["--tol=-1"], "tol"),
        ("1\n", ["--device=my laptop"], "my laptop"),
    ],
)
def test_eigen_with_bad_input_exits_with_2(eigen, text, options, why):
    status, out, err = eigen(text, *options)
    assert (status, out) == (2, "")
    assert err.startswith("workbench: error: ")
    assert why in err


def test_an_unknown_option_is_refused(eigen):
    with pytest.raises(SystemExit, match="2"):
        eigen("1\n", "--fast")


def test_an_interrupt_ends_quietly(eigen, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(PowerIteration, "step", interrupt)
    assert eigen("1\n") == (130, "", "workbench: interrupted\n")


def test_a_terminal_gets_a_progress_bar(eigen, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    eigen("3,2\n-1,0\n")
    assert "0%|" in terminal.getvalue()


def test_a_reader_that_has_left_causes_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        command = [sys.executable, "-m", "workbench", "doctor"]
        run = subprocess.run(command, cwd=ROOT, stdout=pipe, stderr=subprocess.PIPE)
    assert (run.returncode, run.stderr) == (141, b"")


def test_only_lab_imports_jupyter(tmp_path):
    (tmp_path / "m.csv").write_text("4\n")
    for command in (["doctor"], ["eigen", tmp_path / "m.csv"]):
        python = [sys.executable, "-X", "importtime", "-m", "workbench"]
        run = subprocess.run(python + command, cwd=ROOT, capture_output=True, text=True, check=True)
        assert "workbench.cli" in run.stderr
        for heavy in (" jupyter", " IPython", " ipywidgets", " anywidget", " plotly"):
            assert heavy not in run.stderr


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        (SimpleNamespace(names=["Big One"], problem=None), "GPU:0  Big One"),
        (SimpleNamespace(names=[], problem="The driver is old."), "No GPU. The driver is old."),
        (SimpleNamespace(names=["Good"], problem="Card 1 is full."), "Good\n  Card 1 is full."),
    ],
)
def test_doctor_lists_devices(capsys, monkeypatch, gpus, expected):
    monkeypatch.setattr("workbench.devices.discovery.find_gpus", lambda: gpus)
    assert main(["doctor"]) == 0
    out = capsys.readouterr().out
    assert "CPU:0" in out
    assert expected in out


def test_doctor_says_when_the_views_are_missing(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("workbench.cli.doctor._PACKAGE", tmp_path)
    main(["doctor"])
    assert "not built" in capsys.readouterr().out


def test_doctor_says_which_extensions_are_installed(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("sysconfig.get_path", lambda _: str(tmp_path))
    monkeypatch.setattr("site.getuserbase", lambda: str(tmp_path))
    folder = tmp_path / "share/jupyter/labextensions/dataflow-workbench"
    folder.mkdir(parents=True)
    (folder / "package.json").touch()
    main(["doctor"])
    lab, server = capsys.readouterr().out.splitlines()[-2:]
    assert lab.split() == ["JupyterLab", "installed", "in", str(folder)]
    assert server.split()[:3] == ["server", "not", "installed."]


def test_lab_copies_the_lessons_and_opens_the_first(tmp_path, launches):
    folder, lessons = tmp_path / "my course", sorted(ROOT.glob("notebooks/*.ipynb"))
    assert main(["lab", str(folder), "--port", "9000", "--debug"]) == 0
    assert [path.read_bytes() for path in sorted(folder.iterdir())] == [
        path.read_bytes() for path in lessons
    ]
    assert set(launches[0]) >= {
        f"--ServerApp.root_dir={folder}",
        f"--LabApp.default_url=/lab/tree/{lessons[0].name}",
        "--ip=127.0.0.1",
        "--port=9000",
        "--debug",
    }


def test_lab_never_overwrites_an_edit(tmp_path, launches, capsys):
    main(["lab", str(tmp_path)])
    first, second, *_ = sorted(tmp_path.iterdir())
    for edited in (first, second):
        edited.write_text("my work")
    main(["lab", str(tmp_path)])
    assert first.read_text() == second.read_text() == "my work"
    assert f"Kept your {first.name}, {second.name}. " in capsys.readouterr().out


def test_lab_refuses_a_file_as_its_folder(tmp_path, launches, capsys):
    (tmp_path / "file").touch()
    assert main(["lab", str(tmp_path / "file")]) == 2
    assert "Name another folder" in capsys.readouterr().err
    assert not launches
