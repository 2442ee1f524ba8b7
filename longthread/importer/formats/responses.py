"""The items of OpenAI's Responses API that are not messages. Codex writes them too."""

import json
from contextlib import suppress
from typing import Any

from longthread.importer.entries import Json, first_of
from longthread.importer.formats import content
from longthread.importer.formats.blocks import blocks_of, holds_text, is_reasoning, kind_of
from longthread.importer.readers import FileImport, ParsedMessage


def is_call_or_output(item: Json) -> bool:
    return kind_of(item).endswith(("_call", "_call_output")) and "call_id" in item


def drafts_of_item(item: Json, file: FileImport) -> list[ParsedMessage]:
    kind, call_id = kind_of(item), first_of(item, "call_id", "id")
    if kind.endswith("_call_output"):
        return [content.tool_result(call_id, _output(item.get("output"), file))]
    if kind.endswith("_call"):
        name = item.get("name") or kind.removesuffix("_call")
        arguments = first_of(item, "arguments", "input", "action", "operation", "code", "queries")
        drafts = [content.call_message([content.tool_call(call_id, name, arguments)])]
        # A tool that OpenAI runs itself has its result in the call.
        if result := first_of(item, "output", "outputs", "results", "error"):
            drafts.append(content.tool_result(call_id, _output(result, file)))
        return drafts
    if is_reasoning(item):
        file.skip("reasoning")
    else:
        file.skip_unknown(f"item of type {kind}", holds_text=holds_text(item))
    return []


def _output(output: Any, file: FileImport) -> str:
    """Shell output comes as an object, or as the JSON text of one, in which line breaks and escape codes hide."""
    if isinstance(output, str) and output.startswith('{"output":'):
        with suppress(ValueError):
            output = json.loads(output)
    if isinstance(output, dict) and "type" not in output:
        output = next((output[key] for key in ("output", "content", "body") if key in output), output)
    return content.output([part.get("logs") if kind_of(part) == "logs" else part for part in blocks_of(output)], file)
