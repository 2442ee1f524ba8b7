"""What the hooks take as whole processes, and what they add: `python -m benchmarks.hooks [SESSIONS]`.

SESSIONS is a folder of coding sessions, which are imported first. The notes of `labels/coding_prompts.toml` are then
said through the hooks, and each prompt of that file is sent in a new session. Without SESSIONS, only the cost of a
Stop on a long transcript and the daemon's idle memory are measured.
"""

import argparse
import json
import os
import resource
import socket
import struct
import subprocess
import sys
import tempfile
import time
import tomllib
import uuid
from collections import defaultdict
from pathlib import Path
from statistics import median, quantiles

from huggingface_hub.constants import HF_HOME

from longthread import Longthread, Settings
from longthread.language.tokens import token_counter
from tests.coding.transcripts import ClaudeCode

LABELS = tomllib.loads((Path(__file__).parent / "labels/coding_prompts.toml").read_text(encoding="utf-8"))
TRANSCRIPT_MEGABYTES = 5, 50


class Hooks:
    def __init__(self, home: Path) -> None:
        self.home, self._daemon = home, 0
        self.times: dict[str, list[float]] = defaultdict(list)
        self._environment = {"HOME": str(home), "LONGTHREAD_CACHE_DIR": str(Settings().cache_dir), "HF_HOME": HF_HOME}
        self._environment["PYTHONPATH"] = str(Path(__file__).parents[1])

    def begin(self) -> ClaudeCode:
        return ClaudeCode(self.home, str(uuid.uuid4()), self.home)

    def send(self, session: ClaudeCode, name: str, label: str = "", **fields: object) -> str:
        words = [sys.executable, "-Pm", "longthread", "hook", "--user", "me", "--data-dir", str(self.home / "data")]
        event, started = json.dumps(session.event(name, **fields)), time.perf_counter()
        done = subprocess.run(words, input=event, env=self._environment, capture_output=True, text=True, check=True)
        self.times[label or name].append((time.perf_counter() - started) * 1000)
        assert not done.stderr, done.stderr
        return json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"] if done.stdout else ""

    def end_turn(self, session: ClaudeCode, said: str, reply: str, label: str = "") -> None:
        session.user(said)
        session.reply(reply)
        session.flush()
        before = self._processor_ms()
        self.send(session, "Stop", label, last_assistant_message=reply)
        self.times[f"{label or 'Stop'}, processor time with the daemon's"].append(self._processor_ms() - before)

    def find_daemon(self) -> None:
        with socket.socket(socket.AF_UNIX) as line:
            line.connect(str(next(self.home.glob("data/hooks/*/*.socket"))))
            self._daemon = struct.unpack("3i", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]

    def _processor_ms(self) -> float:
        """Of the hooks so far and of the daemon. Other work on the machine hardly changes it."""
        hooks = resource.getrusage(resource.RUSAGE_CHILDREN)
        ticks = Path(f"/proc/{self._daemon}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (hooks.ru_utime + hooks.ru_stime + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")) * 1000

    def daemon_megabytes(self) -> int:
        return int(Path(f"/proc/{self._daemon}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 10**6

    def recalled(self, prompt: str) -> str:
        """The passages that a prompt gets in a new session."""
        before = self._processor_ms()
        added = self.send(self.begin(), "UserPromptSubmit", prompt=prompt)
        self.times["UserPromptSubmit, processor time with the daemon's"].append(self._processor_ms() - before)
        return added.partition("<recalled_history>")[2]


def measure(hooks: Hooks, memory: Longthread, sessions: Path) -> None:
    memory.ingest("me", sessions)
    for note in LABELS["notes"]:
        hooks.send(session := hooks.begin(), "SessionStart")
        hooks.send(session, "PostToolUse", tool_name="Bash", tool_input={"command": "ls"}, tool_use_id="c")
        session.tool("c", "Bash", {"command": "ls"}, "")
        hooks.end_turn(session, note["said"], note["reply"])
    memory.wait("me", timeout=1800)
    print(f"{memory.status('me').messages:,} messages")
    added = [hooks.recalled(prompt) for prompt in LABELS["routine"]]
    print(f"routine prompts that got nothing: {added.count('')} of {len(added)}")
    for kind in ("question", "request"):
        added = [hooks.recalled(note[kind]) for note in LABELS["notes"]]
        found = sum(note["said"] in text for note, text in zip(LABELS["notes"], added, strict=True))
        tokens = median(token_counter("o200k_base").count(text) for text in added if text)
        print(f"{kind}s that got their note: {found} of {len(added)}, in a median of {tokens:.0f} tokens")


def measure_stop(hooks: Hooks, memory: Longthread, megabytes: int) -> None:
    """The bulk is in lines that hold no message, so that the benchmark need not index it."""
    session, before = hooks.begin(), memory.status("me").messages
    for turn in range(megabytes * 20):
        session.user(f"Step {turn}")
        session.added("padding " * 6250)
    session.flush()
    hooks.send(session, "SessionEnd", "SessionEnd of a long session")
    while memory.status("me").messages < before + megabytes * 20:
        time.sleep(0.2)
    for turn in range(5):
        memory.wait("me", timeout=600)
        session.tool(f"c{turn}", "Edit", {"file_path": f"{turn}.py"}, "ok")
        hooks.end_turn(session, f"More {turn}", f"Done {turn}.", f"Stop on a transcript of {megabytes} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sessions", type=Path, nargs="?")
    sessions = parser.parse_args().sessions
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
        Longthread(Path(home) / "data", worker=False) as memory,
    ):
        (hooks := Hooks(Path(home))).send(hooks.begin(), "SessionStart", "SessionStart that starts the daemon")
        hooks.find_daemon()
        if sessions:
            measure(hooks, memory, sessions)
        for megabytes in TRANSCRIPT_MEGABYTES:
            measure_stop(hooks, memory, megabytes)
            hooks.recalled("Which step was the last?")
            memory.wait("me", timeout=600)
            print(f"idle daemon after {megabytes} MB: {hooks.daemon_megabytes()} MB resident")
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    for name, times in hooks.times.items():
        high = quantiles(times, n=20, method="inclusive")[-1] if len(times) > 1 else times[0]
        print(f"{name}: {len(times)} runs, median {median(times):.0f} ms, p95 {high:.0f}, most {max(times):.0f}")


if __name__ == "__main__":
    main()
