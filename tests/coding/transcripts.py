"""Made-up sessions in the shapes that Claude Code 2.1 and Codex 0.177 write."""

import json
import uuid
from datetime import UTC, datetime


class ClaudeCode:
    """Lines wait until `flush`, as a real transcript's may."""

    def __init__(self, folder, name, cwd):
        self.id, self.cwd, self.file = name, cwd, folder / f"{name}.jsonl"
        self.lines, self.head = [], None

    def event(self, name, **fields):
        common = {"session_id": self.id, "cwd": str(self.cwd), "transcript_path": self.file and str(self.file)}
        return {"hook_event_name": name, **common, **fields}

    def flush(self):
        if self.file:
            self.file.write_text("".join(json.dumps(each) + "\n" for each in self.lines))

    def _line(self, kind, **fields):
        key = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{self.id}/{len(self.lines)}"))
        parent, self.head = self.head, key
        common = {"uuid": key, "parentUuid": parent, "sessionId": self.id, "cwd": str(self.cwd)}
        self.lines.append({"type": kind, **common, "timestamp": datetime.now(UTC).isoformat(), **fields})

    def user(self, text):
        self._line("user", message={"role": "user", "content": text})

    def rewind(self, prompt):
        """Go back to before a prompt. Its lines stay, as they do after /rewind."""
        self.head = next(each for each in self.lines if each.get("message", {}).get("content") == prompt)["parentUuid"]

    def added(self, text):
        self._line("attachment", attachment={"type": "hook_additional_context", "content": [text]})

    def reply(self, content, message_id=None):
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        self._line("assistant", message={"id": message_id or len(self.lines), "role": "assistant", "content": blocks})

    def tool(self, call_id, name, given, output):
        self.reply([{"type": "tool_use", "id": call_id, "name": name, "input": given}])
        self.user([{"type": "tool_result", "tool_use_id": call_id, "content": output}])


class Codex(ClaudeCode):
    def __init__(self, folder, name, cwd):
        super().__init__(folder, name, cwd)
        self._line("session_meta", id=name, cwd=str(cwd))

    def _line(self, kind, **payload):
        self.lines.append({"timestamp": datetime.now(UTC).isoformat(), "type": kind, "payload": payload})

    def _message(self, role, text):
        kind = "output_text" if role == "assistant" else "input_text"
        self._line("response_item", type="message", role=role, content=[{"type": kind, "text": text}])

    def user(self, text):
        self._message("user", text)

    def added(self, text):
        self._message("developer", text)

    def reply(self, text):
        self._message("assistant", text)

    def script(self, call_id, code, output):
        self._line("response_item", type="custom_tool_call", call_id=call_id, name="exec", input=code)
        self._line("response_item", type="custom_tool_call_output", call_id=call_id, output=output)

    def tool(self, call_id, name, given, output):
        space, _, name = name.rpartition("__")
        call = {"call_id": call_id, "name": name, "arguments": json.dumps(given), "namespace": space or None}
        self._line("response_item", type="function_call", **call)
        self._line("response_item", type="function_call_output", call_id=call_id, output=output)
