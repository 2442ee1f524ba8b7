"""How the MCP tools take their arguments, which a model writes from memory as often as from the schema."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, Tool
from pydantic import ValidationError

from longthread.records.base import MAX_ID_CHARS, invalid, storable

_MOST_NAMED = 5


class StrictServer(MCPServer[Any]):
    """The SDK alone would drop an unknown argument and report success, and would refuse a null."""

    turn: Callable[[Context[Any, Any], object], AbstractAsyncContextManager[None]] | None = None
    """Given a call and its `user_id`, waits until it may run."""

    async def list_tools(self) -> list[Tool]:
        tools = await super().list_tools()
        for tool in tools:
            tool.input_schema["additionalProperties"] = False
        return tools

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        if tool := next((each for each in await self.list_tools() if each.name == name), None):
            arguments = _given(tool, arguments)
        try:
            async with self.turn(context, arguments.get("user_id")) if self.turn and context else nullcontext():
                return await super().call_tool(name, arguments, context)
        except ToolError as error:
            if type(error) is ToolError and isinstance(error.__cause__, ValidationError):
                raise ToolError(str(invalid(error.__cause__.errors()))) from None
            raise


def _given(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Without those that are null, or optional and empty."""
    known, required = list(tool.input_schema["properties"]), tool.input_schema.get("required", ())
    if unknown := [name[:MAX_ID_CHARS] for name in arguments if name not in known][:_MOST_NAMED]:
        cause = f"{tool.name} has no such argument, so nothing was done. It takes {', '.join(known)}."
        raise ToolError(storable(f"{', '.join(unknown)}: {cause}"))
    return {name: value for name, value in arguments.items() if value is not None and (value != "" or name in required)}
