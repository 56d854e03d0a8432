"""An MCP server whose tools return our own result types, and say so in their schemas."""

import asyncio
import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

import msgspec
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, Tool, ToolAnnotations
from pydantic import ValidationError

from .. import __version__
from ..common.values import Json, JsonObject
from ..errors import FlywheelError
from ..redaction import without_private_keys
from ..suggestions import PROGRAM
from .progress import Progress
from .schemas import result_schema
from .workers import Workers

T = TypeVar("T")
Handler = Callable[..., msgspec.Struct]

_progress = ContextVar[Progress]("progress")


class TypedServer(MCPServer[Any]):
    """A server whose tools refuse unknown arguments, and stop when they are cancelled."""

    def __init__(self, instructions: str) -> None:
        super().__init__(PROGRAM, version=__version__, instructions=instructions)
        self._result_schemas: dict[str, JsonObject] = {}
        self._workers = Workers()

    def offer(self, annotations: ToolAnnotations) -> Callable[[Handler], None]:
        """Make a decorator that offers a blocking function as a tool.

        If the function has the parameter `progress`, that is filled here, and no client sees it.
        """

        def decorate(handler: Handler) -> None:
            signature = inspect.signature(handler)
            self._result_schemas[handler.__name__] = result_schema(signature.return_annotation)

            @functools.wraps(handler)
            async def tool(**arguments: Any) -> Json:
                if "progress" in signature.parameters:
                    arguments["progress"] = _progress.get()
                action = functools.partial(handler, **arguments)
                return msgspec.to_builtins(await self._workers.run(lambda: as_tool_errors(action)))

            # The SDK cannot read a Struct's type, so it is told of a plain object.
            tool.__annotations__ = {**handler.__annotations__, "return": JsonObject}
            vars(tool)["__signature__"] = signature.replace(
                parameters=[p for p in signature.parameters.values() if p.name != "progress"],
                return_annotation=JsonObject,
            )
            self.add_tool(tool, annotations=annotations)

        return decorate

    async def list_tools(self) -> list[Tool]:
        """List the tools, with the schemas of their results and a closed set of arguments."""
        return [
            tool.model_copy(
                update={
                    "input_schema": {**tool.input_schema, "additionalProperties": False},
                    "output_schema": self._result_schemas[tool.name],
                }
            )
            for tool in await super().list_tools()
        ]

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        """Call a tool, unless an argument is unknown: the SDK would drop it and go ahead."""
        for tool in await super().list_tools():
            known = list(tool.input_schema["properties"])
            if tool.name == name and (unknown := [a for a in arguments if a not in known]):
                problem = f"There is no argument {unknown[0]!r:.80}."
                raise _invalid(name, f"{problem} It takes {', '.join(known) or 'none'}.")
        _progress.set(progress := Progress())
        reporting = asyncio.create_task(progress.keep_reporting(context)) if context else None
        try:
            return await super().call_tool(name, arguments, context)
        except ToolError as error:
            if not isinstance(error.__cause__, ValidationError):
                raise
            faults = [f"{fault['loc'][0]}: {fault['msg']}." for fault in error.__cause__.errors()]
            raise _invalid(name, " ".join(faults)) from None
        finally:
            if reporting:
                reporting.cancel()

    async def run_stdio_async(self) -> None:
        """Serve until the input is closed or a signal comes. Either cancels the calls under way."""
        self._workers.exit_on_signals()
        await super().run_stdio_async()


def _invalid(tool: str, problem: str) -> ToolError:
    """Make an error about a call's arguments, worded as the SDK words the errors of a tool."""
    reason = f"Error executing tool {tool}: invalid_argument: {problem} Nothing was done."
    return ToolError(without_private_keys(reason))


def as_tool_errors(action: Callable[[], T]) -> T:
    """Run an action, and turn our errors into ToolErrors, whose text alone reaches the client."""
    try:
        return action()
    except FlywheelError as error:
        raise ToolError(f"{error.code}: {error.reason}") from error


def hints(*, writes: bool, destructive: bool = False, repeatable: bool = True) -> ToolAnnotations:
    """Describe what a tool does to the store, for the client."""
    return ToolAnnotations(
        read_only_hint=not writes,
        destructive_hint=destructive,
        idempotent_hint=repeatable,
        open_world_hint=not repeatable,  # Only `evaluate`, whose scorer may call anything.
    )
