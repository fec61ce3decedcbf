"""Capabilities as MCP tools. The model can ask and can look; nothing here approves or decides."""

import hashlib
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from mcp.types import CallToolResult, TextContent, Tool, ToolAnnotations

from ..ledger import values
from ..ledger.capability import Capability
from ..ledger.errors import ConfigError, CounterfoilError, InputError, suggest
from ..producers.requests import parse_request
from ..producers.screening import screen
from ..projections.action_queries import get_action, no_such_action
from ..workers.toolbox.box import Toolbox
from ..workers.toolbox.engine import Engine

STATUS_TOOL = "counterfoil_status"
ACTION_ID_KEY, RUN_KEY = "counterfoil/action_id", "counterfoil/run"
INSTRUCTIONS = (
    "Each tool records an action in a ledger and answers with its status. Only `succeeded` means "
    f"that it was done. To follow one that is not final, call {STATUS_TOOL} with its action_id. "
    "Only a person can approve an action."
)

_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
# Not `unknown`: hosts and models take an error as leave to try again.
_DID_NOT_HAPPEN = ("refused", "failed", "cancelled")
_ANSWER = {
    "type": "object",
    "properties": {
        "status": {"type": "string"},
        "output": {},
        "message": {"type": "string"},
        "action_id": {"type": "string"},
    },
    "required": ["status", "output", "message", "action_id"],
}
_STATUS = Tool(
    name=STATUS_TOOL,
    description="Tells how an earlier action stands now. It starts and changes nothing.",
    input_schema={
        "type": "object",
        "properties": {"action_id": {"type": "string", "description": "From a tool's answer."}},
        "required": ["action_id"],
    },
    output_schema=_ANSWER,
    annotations=ToolAnnotations(
        read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False
    ),
)


class McpTools:
    def __init__(
        self, engine: Engine, box: Toolbox | None, only: Sequence[str], run: str, seconds: float
    ) -> None:
        self._engine = engine
        self._box = box
        self._run = run
        self._seconds = seconds
        config, builds = engine.plan.config, engine.plan.builds
        usable = [c for c in config.capabilities if c.enabled and builds.of(c).state == "ready"]
        for pattern in only:
            if not any(fnmatchcase(capability.id, pattern) for capability in usable):
                raise ConfigError(
                    f"No capability that is built and enabled matches {pattern!r}. "
                    "See `counterfoil capabilities`."
                )
        self.served = {
            _tool_name(capability.id): capability
            for capability in usable
            if any(fnmatchcase(capability.id, pattern) for pattern in only)
        }

    def listing(self) -> list[Tool]:
        return [*(_described(name, c) for name, c in self.served.items()), _STATUS]

    async def call(self, name: str, args: dict[str, Any], meta: dict[str, Any]) -> CallToolResult:
        try:
            if name == STATUS_TOOL:
                return _result(await self._engine._loop().run_async(self._status(args)))
            answer = await self._act(name, args, meta)
        except CounterfoilError as error:
            return CallToolResult(content=[TextContent(text=str(error))], is_error=True)
        return _result(answer, is_error=answer["status"] in _DID_NOT_HAPPEN)

    async def _act(self, name: str, args: dict[str, Any], meta: dict[str, Any]) -> dict[str, Any]:
        if name not in self.served:
            known = [*self.served, STATUS_TOOL]
            raise InputError(f"There is no tool {name[:128]!r}. {suggest(name, known)}")
        engine, plan, capability = self._engine, self._engine.plan, self.served[name].id
        request = parse_request(
            {
                "capability": capability,
                "args": self._box._as_stored(capability, args) if self._box else args,
                "action_id": meta.get(ACTION_ID_KEY),
                "run": meta.get(RUN_KEY) or self._run,
            },
            "_meta",
        )
        screened = screen(request, engine.tenant, plan.config, plan.builds)
        answer = await engine._loop().run_async(engine.act(screened, self._seconds))
        return answer | {"action_id": screened.action_id}

    async def _status(self, args: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(action_id := args.get("action_id"), str):
            raise InputError("Give `action_id`, as text, from the answer of an earlier call.")
        action = await get_action(await self._engine.working(), action_id)
        if action.capability not in {capability.id for capability in self.served.values()}:
            raise no_such_action(action_id)
        return action.for_model() | {"action_id": action_id}


def _tool_name(capability_id: str) -> str:
    """The id itself, where MCP allows it."""
    if _NAME.fullmatch(capability_id) and capability_id != STATUS_TOOL:
        return capability_id
    mark = hashlib.sha256(capability_id.encode()).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9_.-]', '_', capability_id)[:100]}_{mark}"


def _described(name: str, capability: Capability) -> Tool:
    schema = capability.input_schema.document if capability.input_schema else {}
    description = capability.description or f"Performs {capability.id}."
    if capability.approval and capability.approval.source != "false":
        description += "\n\nA person may have to approve it first."
    return Tool(
        name=name,
        description=description,
        input_schema=(schema if isinstance(schema, dict) else {}) | {"type": "object"},
        output_schema=_ANSWER,
        annotations=ToolAnnotations(
            read_only_hint=capability.effect == "none",
            destructive_hint=capability.effect != "none",
            idempotent_hint=capability.effect != "once",
        ),
    )


def _result(answer: dict[str, Any], *, is_error: bool = False) -> CallToolResult:
    text = TextContent(text=values.encode(answer).decode())
    return CallToolResult(content=[text], structured_content=answer, is_error=is_error)
