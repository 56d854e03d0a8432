"""An MCP server whose tools return our own result types, and say so in their schemas."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import Tool, ToolAnnotations

from .. import __version__
from ..common.values import Json, JsonObject
from ..errors import FlywheelError

T = TypeVar("T")
Handler = Callable[..., msgspec.Struct]


class TypedServer(MCPServer[Any]):
    def __init__(self, instructions: str) -> None:
        super().__init__("ruflo-flywheel", version=__version__, instructions=instructions)
        self._result_schemas: dict[str, JsonObject] = {}

    def offer(self, annotations: ToolAnnotations) -> Callable[[Handler], None]:
        def decorate(handler: Handler) -> None:
            signature = inspect.signature(handler)
            self._result_schemas[handler.__name__] = _schema(signature.return_annotation)

            @functools.wraps(handler)
            def tool(**arguments: Any) -> Json:
                return msgspec.to_builtins(as_tool_errors(lambda: handler(**arguments)))

            # The SDK cannot read a Struct's type, so it is told of a plain object.
            tool.__annotations__ = {**handler.__annotations__, "return": JsonObject}
            vars(tool)["__signature__"] = signature.replace(return_annotation=JsonObject)
            self.add_tool(tool, annotations=annotations)

        return decorate

    async def list_tools(self) -> list[Tool]:
        return [
            tool.model_copy(update={"output_schema": self._result_schemas[tool.name]})
            for tool in await super().list_tools()
        ]


def as_tool_errors(action: Callable[[], T]) -> T:
    """Only a ToolError's text reaches the client."""
    try:
        return action()
    except FlywheelError as error:
        raise ToolError(f"{error.code}: {error.reason}") from error


def _schema(kind: type) -> JsonObject:
    _, definitions = msgspec.json.schema_components([kind])
    portable: JsonObject = _without_patterns(definitions)
    return {**portable.pop(kind.__name__), "$defs": portable}


def _without_patterns(schema: Json) -> Json:
    """Ours are in Python's dialect, which a JavaScript client would reject."""
    if isinstance(schema, dict):
        return {key: _without_patterns(part) for key, part in schema.items() if key != "pattern"}
    return [_without_patterns(part) for part in schema] if isinstance(schema, list) else schema
