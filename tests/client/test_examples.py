"""The examples, run against the real frameworks, a real server and a fake model."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.proxy.upstream import calls

ROOT = Path(__file__).parents[2]
PYTHON = os.environ.get("LONGTHREAD_TEST_EXAMPLES_PYTHON")

needs_frameworks = pytest.mark.skipif(not PYTHON, reason="run `make test-hosts`")


@pytest.fixture
def start(lt, serve, upstream, tmp_path):
    where = {
        "LONGTHREAD_URL": serve(lt),
        "OPENAI_BASE_URL": upstream.url,
        "OPENAI_API_KEY": "x",
        "MODEL": "gpt-4o-mini",
    }
    environment = os.environ | where | {"PYTHONPATH": str(ROOT)}

    def start(name, *arguments):
        command = [Path(PYTHON or sys.executable).absolute(), ROOT / "examples" / name, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=environment, cwd=tmp_path, text=True, **pipes)

    return start


def output(process):
    printed, errors = process.communicate(timeout=180)
    assert process.returncode == 0, errors
    return printed


def test_the_tool_loop_resumes_after_being_killed(lt, start, upstream, tmp_path):
    (tmp_path / "a").write_text("apples")
    os.mkfifo(tmp_path / "b")  # reading it blocks, so the kill falls between the call and its result
    upstream.script = [calls(("c1", "read_file", {"path": "a"})), calls(("c2", "read_file", {"path": "b"})), "Fruit."]
    with start("openai_tool_loop.py", "job", "Read a and b.") as process:
        reached = any('"b"' in line for line in process.stderr)
        process.kill()
    assert reached
    (tmp_path / "b").unlink()
    (tmp_path / "b").write_text("bananas")

    assert output(start("openai_tool_loop.py", "job", "Read a and b.")) == "Fruit.\n"
    assert len(upstream.requests) == 3
    assert [each["content"] for each in upstream.prompt if each["role"] == "tool"] == ["apples", "bananas"]
    stored = [each.content for each in lt.messages("ana", "job").items]
    assert stored == ["Read a and b.", None, "apples", None, "bananas", "Fruit."]


@needs_frameworks
def test_autogen_agents_share_a_session(lt, start, upstream):
    upstream.script = ["First buy a domain.", "The domain."]
    printed = output(start("autogen_agents.py", "launch", "Plan the launch."))
    assert printed == "planner: First buy a domain.\ncritic: The domain.\n"
    assert "planner: First buy a domain." in str(upstream.prompt)
    assert [each.name for each in lt.messages("ana", "launch").items] == [None, "planner", None, "critic"]
