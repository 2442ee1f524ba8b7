"""The examples, run against the real frameworks, a real server and a fake model."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.proxy.upstream import calls

ROOT = Path(__file__).parents[2]
PYTHON = os.environ.get("LONGTHREAD_TEST_EXAMPLES_PYTHON")
TYPESCRIPT_TOOLS = ROOT / "examples" / "typescript" / "node_modules"

needs_frameworks = pytest.mark.skipif(
    not PYTHON, reason="set LONGTHREAD_TEST_EXAMPLES_PYTHON to a Python that has examples/requirements.txt"
)


@pytest.fixture
def start(lt, serve, upstream, tmp_path):
    where = {
        "LONGTHREAD_URL": serve(lt),
        "OPENAI_BASE_URL": upstream.url,
        "OPENAI_API_KEY": "x",
        "MODEL": "gpt-4o-mini",
    }
    environment = os.environ | where | {"PYTHONPATH": str(ROOT), "LANGSMITH_TRACING": "false"}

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
def test_the_langgraph_agent_recalls_and_remembers(lt, start, upstream):
    lt.add("ana", "monday", [{"role": "user", "content": "My spare key is under the blue pot."}])
    upstream.script = [calls(("c1", "remember", {"key": "key", "fact": "Blue pot"})), "Under the pot."]
    assert output(start("langgraph_agent.py", "friday", "Where is my spare key?")) == "Under the pot.\n"
    assert all("under the blue pot" in str(request) for request in upstream.requests)
    assert lt.memories.recall("ana", "key").value == "Blue pot"
    assert [each.role for each in lt.messages("ana", "friday").items] == ["user", "assistant", "tool", "assistant"]


@needs_frameworks
def test_autogen_agents_share_a_session(lt, start, upstream):
    upstream.script = ["First buy a domain.", "The domain."]
    printed = output(start("autogen_agents.py", "launch", "Plan the launch."))
    assert printed == "planner: First buy a domain.\ncritic: The domain.\n"
    assert "planner: First buy a domain." in str(upstream.prompt)
    assert [each.name for each in lt.messages("ana", "launch").items] == [None, "planner", None, "critic"]


@pytest.mark.skipif(not TYPESCRIPT_TOOLS.is_dir(), reason="run `npm ci` in examples/typescript")
def test_the_typescript_example_compiles_on_generated_types_and_runs(lt, serve, tmp_path):
    folder = shutil.copytree(TYPESCRIPT_TOOLS.parent, tmp_path / "ts", ignore=lambda *_: ["node_modules", "build"])
    (folder / "node_modules").symlink_to(TYPESCRIPT_TOOLS)
    environment = os.environ | {"LONGTHREAD_URL": serve(lt), "npm_config_update_notifier": "false"}
    for script in ("types", "start"):
        done = subprocess.run(["npm", "run", script], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert "Goal: Move house, with 0 steps planned\nStored KEY from the user\n" in done.stdout
    assert "Recalled from monday: The spare key is under the blue pot." in done.stdout
    assert lt.memories.recall("ana", "diet").pinned
