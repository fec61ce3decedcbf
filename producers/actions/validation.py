"""The part of admission that needs no state: is the request valid, and on what terms?

It runs once, in the caller, so that importing a handler or checking a schema never holds up the
group commit.
"""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...ledger.config.capabilities import CachePolicy, Capability
from ...ledger.config.forwards import only_for_its_source
from ...ledger.config.handlers import Builds
from ...ledger.config.schema import Config
from ...ledger.errors import InputError
from ...ledger.formats import paths, values
from ...ledger.formats.units import to_millionths
from ...projections.actions import cache
from ..models.checks import model_holds
from ..refusals import Refusal, Refused
from ..requests import Request
from . import gate_terms, repeats
from .origins import CallArgs, Origins, generated_id, overlaps, with_numbers, without
from .rules import RuleVerdict, judge_action


@dataclass(slots=True)
class Validated:
    """A request with all that the config says of it: its id, cost and approval, or its refusal."""

    capability_id: str
    action_id: str = ""
    run: str = ""
    about: tuple[str, ...] = ()
    args: dict[str, Any] | None = None  # This is None if they cannot be stored.
    refusal: Refusal | None = None
    capability: Capability | None = None
    cost: dict[str, int] = field(default_factory=dict)
    approval_reason: str | None = None  # Why a person must approve it.
    approvers: int = 0  # How many people must, if that is more than one.
    id_scope: str = ""  # If its id is one of a series, this was hashed with the args to give it.
    id_template: str = ""  # The capability's template, if that gave the id.
    cheaper: Sequence[dict[str, int]] = ()  # The costs to try if `cost` does not fit a budget.
    by_config: bool = False  # Whether another config could have judged it otherwise.
    rules: RuleVerdict | None = None
    dependencies: dict[str, Any] | None = None
    cache_key: str = ""
    fingerprint: str = ""
    run_limits: Mapping[str, int] = field(default_factory=dict)
    gates: gate_terms.Asked = gate_terms.NOTHING
    taken_by: str = ""  # The lease of a process that is to perform it for as long as it lives.
    trace: dict[str, str] | None = None  # The span of its caller.
    origins: Origins | None = None  # Only the call of a tool has these two.
    search: repeats.Search | None = None

    def stored(self, config: str, detail: str | None, warnings: Sequence[str]) -> dict[str, Any]:
        """Gives the content of the request's body. `config` is the digest of the config."""
        notes = {
            "about": self.about,
            "dependencies": self.dependencies,
            "detail": detail,
            "warnings": warnings,
            "rule_trace": self.rules and self.rules.trace,
            "config": config,
            "id_scope": self.id_scope,
            "taken_by": self.taken_by,
            "trace": self.trace,
        }
        request = {"args": self.args} | {name: note for name, note in notes.items() if note}
        return request | self.origins.notes() if self.origins else request


def validate(
    request: Request,
    tenant: str,
    config: Config,
    builds: Builds,
    built_in: Capability | None = None,
) -> Validated:
    """Checks a request against the config. A `built_in` capability replaces the declared one."""
    validated = Validated(values.storable(request.capability, values.MAX_ID_CHARS))
    try:
        _take_in(request, validated)
        if request.refusal:
            raise Refused(*request.refusal)
        validated.by_config = built_in is None
        capability = validated.capability = built_in or _declared(validated.capability_id, config)
        context: dict[str, Any] = {
            "args": validated.args,
            "capability": capability.id,
            "tenant": tenant,
        }
        if validated.run:
            context["run"] = validated.run
        problem = _problem_with(capability, validated.args, builds)
        try:
            validated.action_id = validated.action_id or _derive_id(capability, context, validated)
        finally:  # A refusal should have its id too. If both go wrong, `problem` is reported.
            if problem:
                raise Refused(*problem)
        if why := config.unlisted(tenant):
            raise Refused("tenant_unlisted", why)
        if capability.in_order or capability.rate:
            asked = validated.gates
            keyed = gate_terms.with_keys(asked.terms, capability, context["args"], validated.run)
            validated.gates = asked._replace(terms=keyed)
        numbers = context
        if validated.origins and validated.origins.decimals:
            numbers = context | {"args": with_numbers(context["args"], validated.origins)}
        validated.cost = declared_cost(capability, numbers)
        if capability.models:
            validated.cost, *validated.cheaper = model_holds(
                capability, context, config, validated.cost
            )
        validated.approval_reason = _approval_reason(capability, numbers)
        _apply_rules(config, numbers, validated)
        if validated.approval_reason and capability.approvers > 1:
            validated.approvers = capability.approvers
            validated.approval_reason += f" It takes {capability.approvers} different people."
        if capability.cache:
            validated.cache_key = cache_key(capability.cache, context, validated.dependencies)
        if validated.search:
            validated.fingerprint = validated.search.fingerprints[0]
        elif validated.run and config.runs.loops.then != "ignore":
            chosen = without(
                context["args"], validated.origins.unchosen if validated.origins else ()
            )
            validated.fingerprint = repeats.call_fingerprint(validated.run, capability.id, chosen)
    except Refused as refused:
        validated.refusal = Refusal(refused.args[0], values.storable(refused.args[1]))
        validated.action_id = validated.action_id or f"refused-{uuid.uuid4().hex}"
    return validated


def _take_in(request: Request, validated: Validated) -> None:
    if request.action_id is not None:
        validated.action_id = _valid_id(request.action_id, "action_id")
    if request.run:
        validated.run = _valid_id(request.run, "run")
    if len(request.about) > 100:
        raise Refused("id_invalid", "about names more than the limit of 100 people.")
    validated.about = tuple(_valid_id(person, "about") for person in request.about)
    try:
        args = values.checked(request.args, "args", shared=request.shares_args)
    except InputError as error:
        raise Refused("arguments_invalid", str(error)) from None
    if not isinstance(args, dict):
        raise Refused("arguments_invalid", 'args must be an object, such as {"order": 7}.')
    validated.args, validated.run_limits = args, request.run_limits
    if isinstance(request.args, CallArgs):
        validated.origins = request.args.origins
    if request.dependencies is not None:
        validated.dependencies = checked_dependencies(request.dependencies)
    validated.gates = gate_terms.asked_in(request)


def checked_dependencies(given: object) -> dict[str, Any]:
    try:
        dependencies = values.checked(given, "dependencies")
    except InputError as error:
        raise Refused("arguments_invalid", str(error)) from None
    if not isinstance(dependencies, dict):
        raise Refused(
            "arguments_invalid", 'dependencies must be an object, such as {"src": "4f2a"}.'
        )
    return dependencies


def cache_key(policy: CachePolicy, context: dict[str, Any], given: dict[str, Any] | None) -> str:
    try:
        declared = paths.render(policy.dependencies, context)
    except paths.Unresolved:
        return ""  # Without all its dependencies, no cached result is known to be valid.
    return cache.key_of(context["args"], {"declared": declared, "given": given or {}})


def _apply_rules(config: Config, context: dict[str, Any], validated: Validated) -> None:
    if not config.rules:
        return
    verdict = validated.rules = judge_action(config.rules_over(validated.capability_id), context)
    if verdict and verdict.outcome == "block":
        raise Refused("rule_blocked", verdict.detail)
    if verdict and verdict.outcome == "ask":
        validated.approval_reason = f"{validated.approval_reason or ''} {verdict.detail}".strip()


def _valid_id(text: str, name: str) -> str:
    if problem := values.id_problem(text, name):
        raise Refused("id_invalid", problem)
    return text


def _declared(capability_id: str, config: Config) -> Capability:
    if (capability := config.by_id.get(capability_id)) is None:
        raise Refused("capability_undeclared", config.undeclared(capability_id))
    if capability_id in config.forwards:  # Its source passes it in as `built_in`.
        raise Refused("capability_reserved", only_for_its_source(capability_id))
    return capability


def _problem_with(capability: Capability, args: object, builds: Builds) -> Refusal | None:
    if not capability.enabled:
        return Refusal("capability_disabled", f"Capability {capability.id!r} is disabled.")
    build = builds.of(capability)
    if build.state != "ready":
        reason = "capability_unbuilt" if build.state == "unbuilt" else "handler_unresolvable"
        return Refusal(reason, build.detail)
    if capability.input_schema and (problems := capability.input_schema.problems(args, "args")):
        return Refusal(
            "arguments_invalid",
            f"The args do not fit {capability.id!r}: {'; '.join(problems)}. "
            "Correct them and submit again.",
        )
    return None


def _derive_id(capability: Capability, context: dict[str, Any], validated: Validated) -> str:
    """For a tool's call, this also notes where to look for an earlier action of the same call."""
    args, run = context["args"], validated.run
    origins = validated.origins if capability.effect != "none" else None
    if capability.action_id:
        validated.id_template = capability.action_id
        if origins and _reads_unchosen(capability.action_id, origins) and run:
            validated.search = repeats.search_for(run, capability.id, args, origins, derived=False)
        try:
            return _valid_id(paths.fill(capability.action_id, context), "action_id")
        except paths.Unresolved as error:
            raise Refused(
                "arguments_invalid",
                f"The action id is made from {error.path}, which is missing. "
                "Supply it, or give an action_id.",
            ) from None
    if capability.effect == "none":
        return uuid.uuid4().hex
    if "run" not in context:
        raise Refused(
            "action_id_missing",
            f"{capability.id!r} has an effect, and a repeat could not be told from a new request. "
            "Give an action_id or a run, or an `action_id` template in the config.",
        )
    if origins:
        validated.search = repeats.search_for(run, capability.id, args, origins, derived=True)
        args = without(args, origins.generated)
    return repeats.derived_id(run, capability.id, args)


def _reads_unchosen(template: str, origins: Origins) -> bool:
    """A template that reads a generated value is refused, since each repeat would get a new id."""
    read = list(paths.paths_in(template))
    if generated := [path for path in read if overlaps(path, origins.generated & origins.filled)]:
        raise Refused("arguments_invalid", f"It cannot be admitted: {generated_id(generated[0])}")
    return any(overlaps(path, origins.unchosen) for path in read)


def declared_cost(capability: Capability, context: dict[str, Any]) -> dict[str, int]:
    cost = {}
    for dimension, declared in capability.cost.items():
        fixed = isinstance(declared, int)
        amount = int(declared) if fixed else to_millionths(paths.look_up(str(declared), context))
        if amount is None:
            raise Refused(
                "arguments_invalid",
                f"Its cost in {dimension} is {declared}, which must be a number from 0 to 10^12.",
            )
        cost[dimension] = amount
    return cost


def _approval_reason(capability: Capability, context: dict[str, Any]) -> str | None:
    condition = capability.approval
    if condition is None or (truth := condition.test(context)) is False:
        return None
    if truth:
        because = "" if condition.source == "true" else f", because {condition.source}"
        return f"A person must approve it{because}."
    missing = ", ".join(condition.missing(context))
    cause = f"without {missing}" if missing else "for values of these types"
    return f"A person must approve it, because {condition.source} cannot be decided {cause}."
