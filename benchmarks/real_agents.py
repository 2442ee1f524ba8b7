"""The hooks under the real Claude Code or Codex: `python -m benchmarks.real_agents KIND PROGRAM`.

It starts itself again under a temporary HOME, with an emptied environment, in a network namespace that has only
loopback. That takes root, or a shell from `unshare --map-root-user`. The model is a fake that follows a script,
under the name that the agent uses by default. `interactive` types into Claude Code through tmux.
"""

import argparse
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from huggingface_hub.constants import HF_HOME

from longthread import Longthread, Settings
from tests.proxy import fake_providers as fake

ROOT = Path(__file__).parents[1]
RULE, FACT = "Always use poetry to install packages.", "The staging database listens on port 6543."
QUESTION, SUMMARY = "Which port does the staging database use?", "A summary of the work."
TMUX = ("tmux", "-S", Path.home() / "tmux.socket")
MCP_SECONDS = 25
"""The agents do not wait for an MCP server to start, so the fake model does."""


class Model(fake.FakeProviders):
    """Takes whatever it is sent. A request without tools is the agent's own business, such as a title."""

    def _answer(self, request: dict[str, Any], path: str) -> tuple[int, dict[str, str], list[bytes]]:
        answer = self._next(request) if request.get("tools") or "responses" in path else "A title"
        whole, events = (fake._response if "responses" in path else fake._message)(answer, len(self.requests))
        if "responses" in path:  # by which Codex decides to compact
            usage = {"input_tokens": 5000, "output_tokens": 1, "total_tokens": 5001}
            events[-1] = fake.named_event("response.completed", response=whole | {"usage": usage})
        return (200, fake.EVENTS, events) if request.get("stream") else (200, {}, [json.dumps(whole).encode()])


def run(*words: object, cwd: Path | None = None) -> str:
    done = subprocess.run(
        list(map(str, words)), cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=240
    )
    if done.returncode:
        sys.exit(f"{words} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


class ClaudeCode:
    name, server = "claude-code", "longthread"

    def __init__(self, program: str, model: Model) -> None:
        self.program, self.model = program, model
        os.environ.update(ANTHROPIC_BASE_URL=model.url.removesuffix("/v1"), ANTHROPIC_API_KEY="fake")
        os.environ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"

    def install(self) -> None:
        run("longthread", "setup", self.name)

    def work(self) -> list[Any]:
        """The model's answers that run a command, change a file and call the MCP server."""
        return [
            [fake.text("Looking."), fake.tool_use("toolu_1", "Bash", command="cat deploy.txt")],
            [fake.tool_use("toolu_2", "Write", file_path=str(Path.home() / "shop/src/cart.py"), content="pass\n")],
            [fake.tool_use("toolu_4", "TaskCreate", subject="Port the invoices", description="All of them")],
            [fake.tool_use("toolu_3", f"mcp__{self.server}__list_projects")],
        ]

    def words(self, prompt: str, resume: bool) -> list[str]:
        allowed = f"Bash(cat:*),Write,mcp__{self.server}"
        return ["-p", prompt, *["--continue"] * resume, "--permission-mode=default", f"--allowedTools={allowed}"]

    def say(self, folder: Path, prompt: str, *answers: Any, resume: bool = False) -> str:
        """Returns all that the model was last sent."""
        self.model.script = list(answers)
        run(self.program, *self.words(prompt, resume), cwd=folder)
        return json.dumps(self.model.requests[-1])

    def say_after_compacting(self, folder: Path, prompt: str, answer: str) -> str:
        self.say(folder, "/compact", SUMMARY, resume=True)
        return self.say(folder, prompt, answer, resume=True)


class Plugin(ClaudeCode):
    server = "plugin_longthread_longthread"

    def install(self) -> None:
        run(self.program, "plugin", "marketplace", "add", ROOT)
        run(self.program, "plugin", "install", "longthread@longthread")


class Codex(ClaudeCode):
    name = "codex"

    def __init__(self, program: str, model: Model) -> None:
        self.program, self.model = program, model
        self._settings = Path.home() / ".codex/config.toml"
        self._settings.parent.mkdir()
        provider = f'name = "fake"\nbase_url = "{model.url}"\nwire_api = "responses"\n'
        plans = "[tools.update_plan]\nenabled = true\n"  # The default model has no plan tool without this.
        self._settings.write_text(f'model_provider = "fake"\n\n[model_providers.fake]\n{provider}\n{plans}')

    def work(self) -> list[Any]:
        """The default model calls every tool from a script."""
        patch = json.dumps("*** Begin Patch\n*** Add File: cart.py\n+pass\n*** End Patch")
        plan = "{plan: [{step: 'Port the invoices', status: 'pending'}]}"
        scripts = [
            'text(await tools.exec_command({cmd: "cat deploy.txt"}))',
            f"await tools.apply_patch({patch}); await tools.update_plan({plan})",
            "text(await tools.mcp__longthread__list_projects({}))",
        ]
        calls = [
            {"type": "custom_tool_call", "call_id": f"c{at}", "name": "exec", "input": script}
            for at, script in enumerate(scripts)
        ]
        return [[fake.output_message("Looking.", "0"), calls[0]], calls[1:2], calls[2:]]

    def words(self, prompt: str, resume: bool) -> list[str]:
        # The first flag stands in for the user's /hooks.
        flags = ["--dangerously-bypass-hook-trust", "--sandbox", "workspace-write"]
        return ["exec", *flags, *["resume", "--last"] * resume, prompt]

    def say_after_compacting(self, folder: Path, prompt: str, answer: str) -> str:
        self._settings.write_text("model_auto_compact_token_limit = 4000\n" + self._settings.read_text())
        return self.say(folder, prompt, SUMMARY, answer, resume=True)


def repositories(key: str) -> tuple[Path, Path, Path]:
    shop, worktree, blog = (Path.home() / name for name in ("shop", "shop-next", "blog"))
    for folder in (shop, blog):
        run("git", "init", folder)
    run("git", "-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "--allow-empty", "-m", "a", cwd=shop)
    run("git", "worktree", "add", worktree, cwd=shop)
    (shop / "src").mkdir()
    (shop / "src/deploy.txt").write_text(f"DEPLOY_TOKEN={key}\n")
    return shop, worktree, blog


def trial(agent: ClaudeCode) -> dict[str, bool]:
    shop, worktree, blog = repositories(key := f"7{secrets.token_urlsafe(24)}")
    agent.install()
    first, *rest = agent.work()
    worked = agent.say(shop / "src", RULE, lambda _: time.sleep(MCP_SECONDS) or first, *rest, "The cart is written.")
    agent.say(shop / "src", FACT, "Noted, and the orders are ported.", resume=True)
    with Longthread() as memory:
        memory.wait("me")
        second = agent.say(worktree, "run the tests", "They pass.")
        third = agent.say(shop, QUESTION, "It is in the settings.")
        elsewhere = agent.say(blog, QUESTION, "I do not know.")
        compacted = agent.say_after_compacting(shop, "Go on.", "Going on.")
        time.sleep(3)  # the end of a session is not waited for
        sessions = memory.sessions.list("me").items
        stored = [message for session in sessions for message in memory.messages("me", session.id).items]
        plans = memory.state.get("me", sessions[0].id).plan
    texts, projects = [each.content or "" for each in stored], sorted(each.project for each in sessions)
    for each in stored:
        print(f"  {each.role}: {each.content!r:.100}")
    said = [RULE, "Looking.", "The cart is written.", FACT, "run the tests", "They pass.", "Go on.", "Going on."]
    log = Settings().data_dir / "hooks/log"
    return {
        "Each turn is stored once": all(texts.count(each) == 1 for each in said),
        "with its tool events": [each.role for each in stored].count("tool") == 1 + len(rest),
        "under the repository's root": projects == [str(blog), *[str(shop)] * 3],
        "The key is masked": key in worked and key not in str(stored) and "DEPLOY_TOKEN=[secret]" in str(texts),
        "No added text is stored": "<memories>" not in str(stored) and "<recalled_history>" not in str(stored),
        "The MCP server answers": 'projects\\"' in worked,
        "and its answer is not stored": texts.count("[read from memory]") == 1,
        "The summary is stored once": sum(SUMMARY in each for each in texts) == 1,
        "A new session gets the last one's end": "the orders are ported" in second,
        "its files and its open work": "cart.py" in second and "Left open: Port the invoices" in second,
        "which are the task state": plans == ["Port the invoices"],
        "and the standing instruction": "poetry" in second.partition("<memories>")[2].partition("</memories>")[0],
        "A prompt gets what bears on it": FACT in third,
        "Another project gets none of it": FACT not in elsewhere and RULE not in elsewhere,
        "Compacted, it gets its own back": SUMMARY in compacted and "assistant: It is in the settings." in compacted,
        "Doctor finds no fault": not subprocess.run(["longthread", "doctor"]).returncode,
        f"Nothing is logged {log.read_text()}": not log.read_text(),
    }


def interactive_trial(agent: ClaudeCode) -> dict[str, bool]:
    """A rule is rewound as the first prompt and as a later one, and then a subagent works in the background."""
    shop, _, _ = repositories("none")
    trusted = {"projects": {str(shop): {"hasTrustDialogAccepted": True}}, "hasCompletedOnboarding": True}
    (Path.home() / ".claude.json").write_text(json.dumps(trusted | {"customApiKeyResponses": {"approved": ["fake"]}}))
    agent.install()
    task = {"description": "Find the port", "prompt": "Look for the port.", "run_in_background": True}
    replies = {
        "task-notification": "The report is in.",
        "toolu_9": "It is at work.",
        task["prompt"]: FACT,
        "Send a subagent": [fake.tool_use("toolu_9", "Agent", **task)],
        RULE: "Switched to poetry.",
        "Look at the build": "It uses make.",
    }

    def reply(request: dict[str, Any]) -> Any:
        last = json.dumps([each for each in request["messages"] if each["role"] == "user"][-1])
        time.sleep(8 * (task["prompt"] in last))  # The report comes when the turn has ended.
        return next((answer for cue, answer in replies.items() if cue in last), "Nothing to do.")

    def press(*keys: str, until: str) -> None:
        for key in keys:
            run(*TMUX, "send-keys", key)
            time.sleep(1.5)
        for _ in range(120):
            if until in (screen := run(*TMUX, "capture-pane", "-p")):
                return
            time.sleep(1)
        sys.exit(f"{until!r} did not appear:\n{screen}")

    agent.model.script = [reply] * 50
    run(*TMUX, "new-session", "-d", "-x", 150, "-y", 60, agent.program, "--permission-mode=default", cwd=shop)
    try:
        press(until="for shortcuts")
        for prompt, answer in (("Look at the build.", "It uses make."), ("Send a subagent.", "The report is in.")):
            press(RULE, "Enter", until="Switched to poetry.")
            time.sleep(10)  # The turn is stored before it is rewound.
            press("/rewind", "Enter", until="Rewind")
            press("Up", "Enter", until="Restore")
            press("Enter", "C-u", prompt, "Enter", until=answer)
        time.sleep(10)
    finally:
        run(*TMUX, "kill-server")
    with Longthread() as memory:
        memory.wait("me")
        sessions = [each for each in memory.sessions.list("me").items if not each.id.endswith("~abandoned")]
        stored = [message for session in sessions for message in memory.messages("me", session.id).items]
        memories = memory.memories.list("me").items
    for each in stored:
        print(f"  {each.name or each.role}: {each.content!r:.100}")
    return {
        "Only the user's words are the user's": [each.content for each in stored if each.role == "user"]
        == ["Look at the build.", "Send a subagent."],
        "The rewound turn is abandoned": "poetry" not in str(stored) and not memories,
        "The subagent's report is stored": [each.name for each in stored if each.content == FACT] == ["subagent"],
    }


def isolated(agent: str, program: str, keep: bool) -> int:
    home = Path(tempfile.mkdtemp())
    (home / ".cache").mkdir()
    (home / ".cache/longthread").symlink_to(Settings().cache_dir)
    (home / ".cache/huggingface").symlink_to(HF_HOME)
    folders = [Path(sys.executable).parent, Path(shutil.which("node") or "/usr/bin/node").parent, "/usr/sbin", "/bin"]
    environment = {"HOME": str(home), "PATH": ":".join(map(str, folders)), "LANG": "C.UTF-8"}
    module = sys.modules["__main__"].__spec__.name
    again = [sys.executable, "-m", module, agent, str(Path(program).absolute()), "--inside"]
    try:
        return subprocess.run(["unshare", "--net", *again], env=environment, cwd=ROOT).returncode
    finally:
        print(home) if keep else shutil.rmtree(home, ignore_errors=True)


def main() -> int:
    agents = {"claude-code": ClaudeCode, "plugin": Plugin, "codex": Codex, "interactive": ClaudeCode}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("agent", choices=agents)
    parser.add_argument("program", help="the path of the agent's program")
    parser.add_argument("--keep", action="store_true", help="keep the temporary HOME, and print its path")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.inside:
        return isolated(args.agent, args.program, args.keep)
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    run("ip", "link", "set", "lo", "up")
    print(run(args.program, "--version").strip())
    with Model() as model:
        agent = agents[args.agent](args.program, model)
        try:
            checks = (interactive_trial if args.agent == "interactive" else trial)(agent)
        finally:
            (Path.home() / "requests.json").write_text(json.dumps(model.requests))
            run("longthread", "setup", agent.name, "--remove")
    print("Models:", *{each.get("model") for each in model.requests})
    for name, passed in checks.items():
        print("ok    " if passed else "FAILED", name)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
