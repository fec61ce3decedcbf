"""Decides whether a task may go to an advisory model, to which one, and with which prompt.

The order of the checks, their categories and their messages follow agent-gateway, so that its
callers get the answers that they expect.
"""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Final, NamedTuple, cast

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from ...ledger.config.fields import Section, one_or_many
from ...ledger.config.models import AUTHORITIES, PRIVACY_CLASSES, Model, Privacy
from ...ledger.config.schema import Config
from ...ledger.config.validation import explain
from ..refusals import Refused
from .agents import Agent
from .calls import valid_schema
from .checks import takes_role
from .envelope import ANSWER_SCHEMA
from .privacy import NEVER_IN_THE_CLOUD, Work, privacy_refusal, stricter, why_cloud

SHADOW_ROLE: Final = "shadow-reviewer"

_ORCHESTRATORS = ("claude", "codex", "other")
_MODES = (
    *("disabled", "manual", "delegated-subagent", "shadow"),
    *("debate", "ensemble", "benchmark", "bounded-fallback"),
)
_REVIEW = "Your answer is advice. It will be reviewed, and nothing in it is applied as it stands."
_OUTPUT = (
    "Answer with one JSON object: summary (text); recommendations, findings, risks, assumptions, "
    "proposed_changes and tests_proposed (lists); confidence (0 to 1)."
)

Items = Annotated[list[Any], BeforeValidator(one_or_many), Field(default_factory=list)]


class Contract(Section):
    task_id: str
    orchestrator: str
    mode: str
    agent_role: str
    objective: str
    model_tag: str = "auto"
    execution: str = "local"
    parent_task_id: str | None = None
    allowed_context: Items
    excluded_context: Items
    success_criteria: Items
    stop_conditions: Items
    expected_output_schema: Annotated[dict[str, Any], AfterValidator(valid_schema)] = Field(
        default_factory=dict
    )
    timeout_seconds: int = 600
    maximum_output_tokens: int = 2_000
    write_permission: str = "none"
    requires_primary_review: bool = True
    privacy_classification: str = "internal"

    @property
    def work(self) -> Work:
        return Work(cast(Privacy, self.privacy_classification), self.execution == "local")


class Overrides(NamedTuple):
    """The command's flags, which take the place of what the task says."""

    role: str | None = None
    model: str | None = None
    shadow: bool = False
    primary_summary: str | None = None

    def applied(self, task: Mapping[str, Any]) -> dict[str, Any]:
        task = dict(task)
        if self.role:
            task["agent_role"] = self.role
        if self.names_model:
            task["model_tag"] = self.model
        if self.shadow or self.primary_summary:
            task["mode"] = "shadow"
        if task.get("mode") == "shadow" and not task.get("agent_role"):
            task["agent_role"] = SHADOW_ROLE
        if self.primary_summary and isinstance(objective := task.get("objective"), str):
            heading = "Primary result summary for advisory shadow review:"
            task["objective"] = objective.strip() and (
                f"{objective}\n\n{heading}\n{self.primary_summary}"
            )
        return task

    @property
    def names_model(self) -> bool:
        return bool(self.model) and self.model != "auto"


class Assignment(NamedTuple):
    contract: Contract
    model: Model
    agent: Agent | None

    def args(self) -> dict[str, Any]:
        """Builds the model call. Excluded context is not sent, not even as a list of exclusions."""
        contract = self.contract
        allowed = [i for i in contract.allowed_context if i not in contract.excluded_context]
        task = contract.model_dump() | {"allowed_context": allowed, "excluded_context": []}
        own_schema = contract.expected_output_schema
        output = "Answer with JSON that fits expected_output_schema." if own_schema else _OUTPUT
        packet = {"task": task, "review": _REVIEW, "output": output}
        text = json.dumps(packet, sort_keys=True, ensure_ascii=False)
        args = {
            "schema": own_schema or ANSWER_SCHEMA,
            "strict": False,
            "max_output_tokens": contract.maximum_output_tokens,
            "role": contract.agent_role,
            "local_only": contract.work.local_only,
        }
        if self.agent is None:
            return args | {"prompt": text}
        brief = f"Your role is {contract.agent_role}. Answer with JSON and nothing else."
        system = f"{self.agent.instructions}\n\n{brief}".strip()
        return args | {"system": system, "messages": [{"role": "user", "content": text}]}


def assign(
    task: Mapping[str, Any], config: Config, agent: Agent | None = None, *, named: bool = False
) -> Assignment:
    """Chooses the task's model, or raises Refused.

    `named` means that the caller chose the model with a flag. The task then need not say whether
    that model is local or in the cloud.
    """
    try:
        contract = Contract.model_validate(task)
    except ValidationError as error:
        detail = f"Task does not match the contract: {explain(error)}"
        raise Refused("contract_rejected", detail) from None
    if not config.pool.enabled or not config.models:
        raise Refused("disabled", "Ollama agent pool is disabled.")
    if agent:
        contract = _for_agent(contract, agent)
    automatic = contract.model_tag == "auto"
    model = _first_permitted(contract, config) if automatic else _named(contract, config)
    execution = "cloud" if why_cloud(model, config.pool) else "local"
    if execution == "cloud" and not config.pool.cloud_calls:
        raise Refused("cloud_disabled", "Cloud calls are disabled.")
    implied = automatic or ((named or agent) and "execution" not in contract.model_fields_set)
    chosen = {"model_tag": model.model_tag} | ({"execution": execution} if implied else {})
    contract = contract.model_copy(update=chosen)
    if broken := _broken_rule(contract, config):
        raise Refused("contract_rejected", broken)
    if contract.execution != execution:
        detail = f"Task declares execution '{contract.execution}', model runs '{execution}'."
        raise Refused("execution_mismatch", detail)
    if not _permitted(model, contract, config, agent):
        detail = "Model is not enabled for this role and privacy class."
        raise Refused("model_not_permitted", detail)
    if agent:
        _within_authority(contract, model, agent)
    return Assignment(contract, model, agent)


def _for_agent(contract: Contract, agent: Agent) -> Contract:
    if problem := agent.why_not_runnable():
        raise Refused("agent_rejected", problem)
    changes = {"model_tag": agent.model_selector.model}
    if contract.privacy_classification in PRIVACY_CLASSES:
        changes["privacy_classification"] = stricter(agent.privacy_policy, contract.work.privacy)
    return contract.model_copy(update=changes)


def _first_permitted(contract: Contract, config: Config) -> Model:
    declared = contract.execution if "execution" in contract.model_fields_set else None
    for model in sorted(config.models, key=lambda model: model.id):
        cloud = why_cloud(model, config.pool)
        if _permitted(model, contract, config) and not (cloud and declared == "local"):
            return model
    raise Refused("no_eligible_model", "No enabled model may take this role and privacy class.")


def _named(contract: Contract, config: Config) -> Model:
    for model in config.models:
        if contract.model_tag in (model.model_tag, model.id):
            return model
    raise Refused("unknown_model", "Requested model is not registered.")


def _permitted(
    model: Model, contract: Contract, config: Config, agent: Agent | None = None
) -> bool:
    privacy = contract.work.privacy
    return (
        model.in_use
        and takes_role(model, contract.agent_role, privacy, config)
        and privacy_refusal(model, Work(privacy), config.pool) is None
        and model.requires_primary_review
        and (model.write_permission == "none" or agent is not None)
    )


def _broken_rule(task: Contract, config: Config) -> str | None:
    roles = config.roles
    known = {role for model in config.models for role in model.roles} if roles is None else roles
    privacy, write = task.privacy_classification, task.write_permission
    rules = (
        (task.task_id.strip(), "task_id is required"),
        (task.objective.strip(), "objective is required"),
        (task.orchestrator in _ORCHESTRATORS, f"unsupported orchestrator: {task.orchestrator}"),
        (task.mode in _MODES, f"unsupported mode: {task.mode}"),
        (task.mode != "disabled", "disabled mode cannot call an Ollama subagent"),
        (task.agent_role in known, f"unknown role: {task.agent_role}"),
        (task.execution in ("local", "cloud"), f"unsupported execution: {task.execution}"),
        (privacy in PRIVACY_CLASSES, f"unsupported privacy class: {privacy}"),
        (
            task.execution != "cloud" or privacy not in NEVER_IN_THE_CLOUD,
            "cloud execution is blocked for confidential or restricted work",
        ),
        (write in AUTHORITIES[:-1], f"unsupported write permission: {write}"),
        (write != "staging-only", "advisory tasks may not request staging write permission"),
        (task.requires_primary_review, "Ollama subagent results require primary review"),
        (1 <= task.timeout_seconds <= 3_600, "timeout_seconds must be between 1 and 3600"),
        (
            1 <= task.maximum_output_tokens <= 32_000,
            "maximum_output_tokens must be between 1 and 32000",
        ),
    )
    return next((message for holds, message in rules if not holds), None)


def _within_authority(contract: Contract, model: Model, agent: Agent) -> None:
    rank: dict[str, int] = {authority: n for n, authority in enumerate(AUTHORITIES)}
    has = f"Agent {agent.name!r} has write_authority '{agent.write_authority}'"
    if rank[agent.write_authority] > rank[model.write_permission]:
        detail = f"{has}, above the write_permission '{model.write_permission}' of its model."
        raise Refused("agent_rejected", detail)
    if rank[contract.write_permission] > rank[agent.write_authority]:
        raise Refused("agent_rejected", f"{has}, and the task asks '{contract.write_permission}'.")
