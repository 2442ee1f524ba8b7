"""Runs Hermes Agent as its gateway does. Each line of input is a turn, and each line of output a reply."""

import json
import os
import sys

replies, sys.stdout = sys.stdout, sys.stderr

from run_agent import AIAgent  # noqa: E402

agents, histories = {}, {}
for line in sys.stdin:
    turn = json.loads(line)
    if (key := (turn["user"], turn["session"])) not in agents:
        os.environ["LONGTHREAD_PROJECT"] = turn["project"] or ""
        model = {"base_url": os.environ["MODEL_URL"], "api_key": "none", "model": "fake", "provider": "custom"}
        about = {"platform": "telegram", "user_id": turn["user"], "session_id": turn["session"]}
        agents[key] = AIAgent(**model, **about, enabled_toolsets=["file", "memory"], quiet_mode=True)
    on_text = (lambda text: None) if turn["stream"] else None
    result = agents[key].run_conversation(
        turn["text"], conversation_history=histories.get(key), stream_callback=on_text
    )
    histories[key] = result["messages"]
    agents[key]._memory_manager.flush_pending(timeout=60)
    print(json.dumps(result["final_response"]), file=replies, flush=True)
