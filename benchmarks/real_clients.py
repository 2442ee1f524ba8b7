"""Real clients through the proxy: `python -m benchmarks.real_clients open-webui|claude-code|codex PROGRAM`.

It isolates itself as `real_agents` does. The server and the client have their default settings. The model is a fake
that follows a script, and refuses what its provider would.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx

from benchmarks.real_agents import isolated, run
from longthread import Longthread, Settings
from longthread.server.app import create_app
from tests.proxy import fake_providers as fake
from tests.proxy.said import sessions_of
from tests.serving import serving

FACT, QUESTION = "The staging database listens on port 6543.", "Which port does the staging database use?"
Checks = dict[str, bool]


def until(ready: Callable[[], Any], seconds: int = 600) -> None:
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            sys.exit("The client took too long.")
        time.sleep(0.5)


def open_webui(program: str, url: str, model: fake.FakeProviders, memory: Longthread) -> Checks:
    """Two users have two chats each, sent as the page sends them, with its requests for titles, tags and follow-ups."""
    settings = {
        "OPENAI_API_BASE_URL": f"{url}/v1",
        "OPENAI_API_KEY": "none",
        "ENABLE_FORWARD_USER_INFO_HEADERS": "true",
    }
    offline = {"OFFLINE_MODE": "true", "RAG_EMBEDDING_ENGINE": "openai", "DATA_DIR": str(Path.home() / "webui")}
    (Path.home() / "webui").mkdir()
    with (Path.home() / "webui.log").open("w") as log:
        words = [program, "serve", "--host", "127.0.0.1", "--port", "8080"]  # The namespace has no other server.
        server = subprocess.Popen(words, env=os.environ | settings | offline, cwd=Path.home(), stdout=log, stderr=log)
    try:
        until(lambda: server.poll() is not None or socket.socket().connect_ex(("127.0.0.1", 8080)) == 0)
        with httpx.Client(base_url="http://127.0.0.1:8080/api", timeout=120) as page:
            print("Open WebUI", page.get("/version").json()["version"])
            return _two_users(page, model, memory)
    finally:
        server.terminate()
        server.wait()


def _two_users(page: httpx.Client, model: fake.FakeProviders, memory: Longthread) -> Checks:
    def post(account: dict[str, str], path: str, **body: Any) -> Any:
        headers = {"Authorization": f"Bearer {account['token']}"} if account else {}
        return page.post(path, json=body, headers=headers).raise_for_status().json()

    def is_task(request: dict[str, Any]) -> bool:
        return "### Task:" in str(request["messages"])

    def chat(account: dict[str, str], *turns: str) -> str:
        """Returns the last prompt that the model got for a turn."""
        chat_id = parent = None
        for text in turns:
            tasks = ["follow_up_generation", *([] if chat_id else ["title_generation", "tags_generation"])]
            expected, answer_id = len(model.requests) + 1 + len(tasks), str(uuid.uuid4())
            asked = {"id": str(uuid.uuid4()), "parentId": parent, "role": "user", "content": text}
            ids = {"chat_id": chat_id, "parent_id": parent, "id": answer_id, "session_id": "page"}
            more = {"user_message": asked, "background_tasks": dict.fromkeys(tasks, True)}
            chat_id = post(account, "/chat/completions", model=name, stream=True, **ids, **more)["chat_id"]
            until(lambda expected=expected: len(model.requests) >= expected, 120)
            parent = answer_id
        memory.wait(account["id"])
        return json.dumps([request for request in model.requests if not is_task(request)][-1]["messages"])

    ana = post({}, "/v1/auths/signup", name="Ana", email="ana@example.org", password="A-long-password-1")
    bo = post(ana, "/v1/auths/add", name="Bo", email="bo@example.org", password="A-long-password-2", role="admin")
    name = page.get("/models", headers={"Authorization": f"Bearer {ana['token']}"}).json()["data"][0]["id"]
    chat(ana, "My spare key is under the blue pot.", "Name a fruit.")
    chat(bo, "My spare key is in the shed.", "Name a tree.")
    anas, bos = (chat(each, "Where is my spare key?") for each in (ana, bo))
    stored, tasks = [sessions_of(memory, each["id"]) for each in (ana, bo)], list(filter(is_task, model.requests))
    print(*stored, sep="\n")
    return {
        "Each second chat remembers the first": "blue pot" in anas and "the shed" in bos,
        "and nothing of the other user's": "the shed" not in anas and "blue pot" not in bos,
        "Each user has two sessions, with the turns alone": all(sorted(map(len, s.values())) == [2, 4] for s in stored),
        "There are no other users": len(memory.users().items) == 2,
        f"The {len(tasks)} side requests got no history": len(tasks) == 14 and "recalled_history" not in str(tasks),
    }


def claude_code(program: str, url: str, model: fake.FakeProviders, memory: Longthread) -> Checks:
    """A thinking run with five reads at once, several compactions, an erasure and /compact."""
    os.environ.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_AUTH_TOKEN="none", ANTHROPIC_CUSTOM_HEADERS="X-User-Id: ana")
    (folder := Path.home() / "shop").mkdir()
    for number in range(21):
        lines = (f"def part_{number}_step_{line}(entry): return entry.amount * {line}" for line in range(270))
        (folder / f"part_{number}.py").write_text("\n".join(lines))

    def say(prompt: str, *answers: Any, resume: bool = True) -> str:
        model.script = [[fake.thinking(uuid.uuid4().hex), *blocks] for blocks in answers]
        run(program, "-p", prompt, *["--continue"] * resume, "--permission-mode=default", cwd=folder)
        memory.wait("ana")
        return json.dumps(model.prompt)

    def read(*numbers: int) -> list[dict[str, Any]]:
        return [fake.tool_use(f"toolu_{n}", "Read", file_path=str(folder / f"part_{n}.py")) for n in numbers]

    print(run(program, "--version").strip())
    say(FACT, [fake.text("Noted.")], resume=False)
    (first,), start = sessions_of(memory), len(model.requests)
    recalled = say(QUESTION, [fake.text("It is in the settings.")], resume=False)
    say("Read the first five parts.", read(*range(5)), [fake.text("Those are read.")])
    holds_prefix, large = model.cache_hits[start + 1], json.dumps(model.prompt)
    say("Read the rest.", *map(read, range(5, 20)), [fake.text("All is read.")])
    hits = model.cache_hits[-15:]
    memory.delete_session("ana", first)
    erased = say("Read the last one.", read(20), [fake.text("That is read too.")])
    say("/compact", [fake.text("<summary>A summary of the work.</summary>")])
    after = say("Go on.", [fake.text("Going on.")])
    stored = [text for texts in sessions_of(memory).values() for text in texts]
    return {
        "A new session recalls the first": FACT in recalled,
        "and its next turn starts with the same prompt": holds_prefix,
        "Five reads at once are excerpted": all(f"part_{n}_step_0" in large for n in range(5)) and "left out" in large,
        f"Of 15 more steps, {hits.count(False)} were compacted and the rest cached": 2 < hits.count(False) < 8,
        "The environment outlasts them": "Primary working directory" in erased,
        "What was erased leaves the prompt": FACT not in erased,
        "/compact is answered, and not stored": "A summary of the work." in after and "TEXT ONLY" not in str(stored),
        "Each step is stored once": all(str(stored).count(f"part_{n}_step_269") == 1 for n in range(21)),
    }


def codex(program: str, url: str, model: fake.FakeProviders, memory: Longthread) -> Checks:
    provider = f'name = "Longthread"\nbase_url = "{url}/v1"\nwire_api = "responses"\nhttp_headers.X-User-Id = "ana"\n'
    (settings := Path.home() / ".codex/config.toml").parent.mkdir()
    settings.write_text(f'model = "fake"\nmodel_provider = "longthread"\n\n[model_providers.longthread]\n{provider}')

    def say(*words: str) -> str:
        run(program, "exec", "--skip-git-repo-check", *words, cwd=Path.home())
        memory.wait("ana")
        return json.dumps(model.requests[-1]["input"])

    print(run(program, "--version").strip())
    say(FACT)
    recalled = say(QUESTION)
    settings.write_text("model_auto_compact_token_limit = 1\n" + settings.read_text())
    say("resume", "--last", "Go on.")
    compactions = [str(request) for request in model.requests if "CONTEXT CHECKPOINT" in str(request)]
    print(stored := sessions_of(memory))
    return {
        "A new session recalls the first": FACT in recalled,
        "Its compaction gets no history": bool(compactions) and FACT not in str(compactions),
        "and is not stored": "CONTEXT CHECKPOINT" not in str(stored),
    }


def main() -> int:
    clients = {"open-webui": open_webui, "claude-code": claude_code, "codex": codex}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("client", choices=clients)
    parser.add_argument("program", help="the path of the client's program")
    parser.add_argument("--keep", action="store_true", help="keep the temporary HOME, and print its path")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.inside:
        return isolated(args.client, args.program, args.keep)
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    run("ip", "link", "set", "lo", "up")
    with (
        fake.FakeProviders() as model,
        Longthread(settings=Settings(upstream_url=model.url)) as memory,
        serving(create_app(memory)) as url,
    ):
        try:
            checks = clients[args.client](args.program, url, model, memory)
        finally:
            (Path.home() / "requests.json").write_text(json.dumps(model.requests))
    checks[f"The model refused none of {len(model.requests)} requests {model.refusals or ''}"] = not model.refusals
    for name, passed in checks.items():
        print("ok    " if passed else "FAILED", name)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
