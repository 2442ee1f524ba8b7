import os
import subprocess
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

import longthread
from longthread.cli.main import main

ROOT = Path(__file__).parent.parent


def modules_after(statement):
    program = f"import sys\ntry:\n {statement}\nexcept SystemExit:\n pass\nprint(*sys.modules, file=sys.stderr)"
    return set(
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stderr.split()
    )


def test_help_loads_nothing_heavy():
    loaded = modules_after("from longthread.cli.main import main; main(['--help'])")
    assert "argparse" in loaded
    assert loaded.isdisjoint({"numpy", "pydantic", "sqlalchemy", "rich", "fastapi", "httpx"})


def test_importing_the_library_loads_no_model():
    loaded = modules_after("from longthread import Longthread")
    assert "sqlalchemy" in loaded
    assert loaded.isdisjoint({"torch", "onnxruntime", "sentence_transformers", "qdrant_client"})


def test_the_version_is_that_of_the_installed_package(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"longthread {version('longthread')}\n"


def test_every_public_name_resolves():
    assert all(getattr(longthread, name).__name__ == name for name in longthread.__all__)


@pytest.fixture
def packed(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        return set(wheel.namelist())


def test_the_wheel_holds_every_file_of_the_package(packed):
    sources = (file for file in (ROOT / "longthread").rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    assert {file.relative_to(ROOT).as_posix() for file in sources} <= packed


@pytest.mark.model
@pytest.mark.slow
def test_the_demo_runs_from_a_wheel_outside_the_checkout(packed, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    command = [sys.executable, "-m", "longthread", "demo"]
    demo = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8", check=True)
    assert "penicillin" in demo.stdout
    assert "Nothing was recalled" in demo.stdout and "Saved: 31," in demo.stdout
    assert len(demo.stdout.splitlines()) < 80
    assert "of 32,000 tokens" in demo.stdout
