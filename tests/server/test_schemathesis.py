"""Schemathesis against our own OpenAPI description, on a server that the test starts.

For a longer run:  LONGTHREAD_TEST_EXAMPLES=30 pytest -s tests/server/test_schemathesis.py
"""

import os
import subprocess
import sys

import pytest

from longthread.server.app import create_app
from tests.fakes import FakeLlm
from tests.serving import serving

EXAMPLES = os.environ.get("LONGTHREAD_TEST_EXAMPLES")
LEFT_OUT = {"/v1/models"}  # takes no input, and the fake upstream has no list to relay

# Some of the time, ids are those of things that exist, so that requests get past the 404s.
CONFIG = """
[dictionaries]
known.values = ["ana"]

[parameters]
"path.user_id" = { dictionary = "known", probability = 0.7 }
"path.session_id" = { dictionary = "known", probability = 0.7 }
"path.message_id" = { dictionary = "known", probability = 0.5 }
"path.key" = { dictionary = "known", probability = 0.5 }
"""


@pytest.mark.slow
def test_no_request_gets_a_server_error(open_lt, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    with FakeLlm(lambda _: "Noted.") as upstream:
        lt = open_lt(upstream_url=upstream.url)
        lt.add("ana", "ana", [{"id": "ana", "role": "user", "content": "I live in Lisbon with Rui."}])
        lt.memories.remember("ana", "ana", "Allergic to peanuts")
        lt.state.update("ana", "ana", goal="Move house")
        app = create_app(lt)
        with serving(app) as url:
            command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", "--no-color"]
            command += ["--checks", "not_a_server_error", "--seed", "7", "--generation-database", "none"]
            command += ["--suppress-health-check", "all", "--warnings", "off", "--no-shrink", "--continue-on-failure"]
            command += [word for path in LEFT_OUT for word in ("--exclude-path", path)]
            command += [
                "--max-examples",
                EXAMPLES or "3",
                "--phases",
                "examples,fuzzing" + ",coverage" * bool(EXAMPLES),
            ]
            run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    print(run.stdout, run.stderr)
    assert run.returncode == 0

    answers = [each for family in app.state.metrics.registry.collect() for each in family.samples]
    reached = {each.labels["route"] for each in answers if each.name == "longthread_requests_total"}
    assert reached >= set(app.openapi()["paths"]) - LEFT_OUT
    assert not any(lt.status(user).failed for user in lt.users(limit=10_000).items)
