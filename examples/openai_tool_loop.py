"""A tool loop that keeps nothing in the process. Kill it at any point, run it again, and it carries on.

python examples/openai_tool_loop.py job-1 "Read README.md and NOTICE, and say what this project is."
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from openai import OpenAI

from longthread import NotFoundError
from longthread.client import Client

USER, MODEL = "ana", os.environ.get("MODEL", "gpt-4o-mini")
PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOL = {"name": "read_file", "description": "Read a text file below the current folder.", "parameters": PARAMETERS}


def read_file(arguments: str) -> str:
    try:
        file = Path(json.loads(arguments)["path"]).resolve()
        return file.read_text(encoding="utf-8") if file.is_relative_to(Path.cwd()) else "That is outside the folder."
    except (OSError, ValueError, LookupError, TypeError) as error:
        return f"Cannot read it: {error}"


def work(memory: Client, session: str, task: str) -> str:
    model = OpenAI()
    memory.add(USER, session, [{"id": "task", "role": "user", "content": task}])  # with an id, it is stored only once
    memory.state.update(USER, session, goal=task)
    while True:
        with suppress(NotFoundError):
            return str(memory.message(USER, session, "answer").content)
        # A call is stored before it runs, so one that was cut short is still pending after a restart.
        for call in memory.state.get(USER, session).pending_tool_calls:
            print(f"{call.name} {call.arguments}", file=sys.stderr)
            memory.add(USER, session, [{"role": "tool", "tool_call_id": call.id, "content": read_file(call.arguments)}])
        context = memory.context(USER, "Carry on with the task.", session_id=session, budget=8000)
        reply = model.chat.completions.create(
            model=MODEL, messages=context.messages, tools=[{"type": "function", "function": TOOL}]
        )
        said = reply.choices[0].message.model_dump(exclude_none=True)
        memory.add(USER, session, [said if said.get("tool_calls") else said | {"id": "answer"}])


if __name__ == "__main__":
    with Client(os.environ.get("LONGTHREAD_URL", "http://127.0.0.1:8765")) as client:
        print(work(client, *sys.argv[1:3]))
