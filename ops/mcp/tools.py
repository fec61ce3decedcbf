"""Capabilities as MCP tools. The model can ask and can look; nothing here approves or decides."""

from collections.abc import Sequence
from typing import Any

from mcp.types import CallToolResult, TextContent, Tool, ToolAnnotations

from ...ledger.config.capabilities import Capability
from ...ledger.errors import ConfigError, CounterfoilError, InputError, suggest
from ...ledger.formats import values
from ...ledger.formats.names import matches_any
from ...ledger.formats.schemas.schema import Schema
from ...producers.actions.validation import Validated, validate
from ...producers.requests import parse_request
from ...projections.queries.actions import get_action, no_such_action
from ...workers.toolbox.engine import Engine
from ...workers.toolbox.plan import Plan
from ...workers.toolbox.registry import ToolRegistry
from .calls import Calls
from .names import STATUS_TOOL, ToolNames
from .schemas import plain

ACTION_ID_KEY, RUN_KEY = "counterfoil/action_id", "counterfoil/run"
INSTRUCTIONS = (
    "Each tool records an action in a ledger and answers with its status. Only `succeeded` means "
    f"that it was done. To follow one that is not final, call {STATUS_TOOL} with its action_id. "
    "Only a person can approve an action."
)

# Azure's OpenAI API turns down a request with a longer description. Claude Code cuts at twice this.
_MAX_DESCRIPTION_CHARS = 1_024
_CONTINUED = " (Continued in the input schema's description.)"
# `unknown` is not reported as an error, because hosts and models retry after an error.
_DID_NOT_HAPPEN = ("refused", "failed", "cancelled")
_ANSWER_FIELDS = {
    "status": {"type": "string"},
    "output": {},
    "message": {"type": "string"},
    "action_id": {"type": "string"},
}
_ANSWER, _ = plain(Schema({"properties": _ANSWER_FIELDS, "required": list(_ANSWER_FIELDS)}))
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


def to_serve(plan: Plan, only: Sequence[str]) -> list[str]:
    """Returns the ids of the capabilities that are built, enabled and among `only`."""
    capabilities, builds = plan.config.capabilities, plan.builds
    usable = [c.id for c in capabilities if c.enabled and builds.of(c).state == "ready"]
    for pattern in only:
        if not any(matches_any(capability, [pattern]) for capability in usable):
            raise ConfigError(
                f"No capability that is built and enabled matches {pattern!r}. "
                "See `counterfoil capabilities`."
            )
    return [each for each in usable if matches_any(each, only)]


class McpTools:
    def __init__(
        self, engine: Engine, box: ToolRegistry | None, names: ToolNames, run: str, calls: Calls
    ) -> None:
        self._engine = engine
        self._box = box
        self._names = names
        self._run = run
        self._calls = calls
        by_id = engine.plan.config.by_id
        self.listing = [*(described(by_id[each], names) for each in names.listed), _STATUS]

    async def call(
        self, call_id: str, name: str, args: dict[str, Any], meta: dict[str, Any]
    ) -> CallToolResult:
        try:
            if name == STATUS_TOOL:
                return self._result(await self._engine.loop().run_async(self._status(args)))
            validated = self._validated(name, args, meta)
            answer = await self._calls.act(call_id, validated) | {"action_id": validated.action_id}
        except CounterfoilError as error:
            return CallToolResult(content=[TextContent(text=str(error))], is_error=True)
        return self._result(answer, is_error=answer["status"] in _DID_NOT_HAPPEN)

    def _validated(self, name: str, args: dict[str, Any], meta: dict[str, Any]) -> Validated:
        if (capability := self._names.callable.get(name)) is None:
            known = [tool.name for tool in self.listing]
            raise InputError(f"There is no tool {name[:128]!r}. {suggest(name, known)}")
        record = {
            "capability": capability,
            "args": self._box.as_stored(capability, args) if self._box else args,
            "action_id": meta.get(ACTION_ID_KEY),
            "run": meta.get(RUN_KEY) or self._run,
        }
        request, plan = parse_request(record, "_meta"), self._engine.plan
        return validate(request, self._engine.tenant, plan.config, plan.builds)

    async def _status(self, args: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(action_id := args.get("action_id"), str):
            raise InputError("Give `action_id`, as text, from the answer of an earlier call.")
        action = await get_action(await self._engine.ready(), action_id)
        if action.capability not in self._names.listed:
            raise no_such_action(action_id)
        return action.for_model() | {"action_id": action_id}

    def _result(self, answer: dict[str, Any], *, is_error: bool = False) -> CallToolResult:
        answer = answer | {"message": self._names.reworded(answer["message"])}
        text = TextContent(text=values.encode(answer).decode())
        return CallToolResult(content=[text], structured_content=answer, is_error=is_error)


def described(capability: Capability, names: ToolNames) -> Tool:
    schema, rules = plain(capability.input_schema, names.reworded)
    text = names.reworded(capability.description.strip() or f"Performs {capability.id}.")
    if rules:
        text += "\n\nRules for the arguments object:\n" + "\n".join(rules)
    asks = capability.approval and capability.approval.source != "false"
    ending = "\n\nA person may have to approve it first." if asks else ""
    if len(text + ending) > _MAX_DESCRIPTION_CHARS:
        room = _MAX_DESCRIPTION_CHARS - len(_CONTINUED + ending)
        cut = space if (space := text.rfind(" ", 0, room)) > room // 2 else room
        continued = (text[cut:].strip(), schema.get("description"))
        schema = schema | {"description": "\n\n".join(filter(None, continued))}
        text = text[:cut] + _CONTINUED
    name = names.listed[capability.id]
    return Tool(
        name=name,
        title=capability.id if name != capability.id else None,
        description=text + ending,
        input_schema=schema,
        output_schema=_ANSWER,
        annotations=ToolAnnotations(
            read_only_hint=capability.effect == "none",
            destructive_hint=capability.effect != "none",
            idempotent_hint=capability.effect != "once",
        ),
    )
