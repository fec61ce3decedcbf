"""Checks a model call against the config alone. Admission does so, and workers do so again."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from ...ledger.config.capabilities import Capability
from ...ledger.config.models import Model
from ...ledger.config.schema import Config
from ...ledger.config.validation import explain
from ...ledger.errors import InputError, suggest
from ...ledger.formats import paths
from ..refusals import Refusal, Refused
from .calls import ModelCall, dearest
from .privacy import privacy_refusal, stricter


def unfit(model: Model, call: ModelCall, config: Config) -> Refusal | None:
    """Returns the reason why this model must not take this call, if the config shows one."""
    if not config.pool.enabled:
        return Refusal("model_not_permitted", "Model calls are off (pool.enabled).")
    if not model.in_use:
        state = model.lifecycle if model.enabled else "disabled"
        return Refusal("model_not_permitted", f"Model {model.id!r} is {state}.")
    if refusal := privacy_refusal(model, call.work, config.pool):
        return refusal
    if call.role is not None and not takes_role(model, call.role, call.privacy, config):
        detail = f"Model {model.id!r} does not take the role {call.role!r} for {call.privacy} work."
        return Refusal("model_not_permitted", detail)
    if call.output_limit(model) <= 0:
        return Refusal(
            "context_overflow",
            f"The prompt has about {call.likely_tokens} tokens, and the context window of "
            f"{model.id!r} holds {model.context_window}. Shorten it.",
        )
    return None


def takes_role(model: Model, role: str, privacy: str, config: Config) -> bool:
    declared = (config.roles or {}).get(role)
    return role in model.roles and (declared is None or privacy in declared.privacy_classes)


def listed(capability: Capability, call: ModelCall, config: Config) -> list[Model]:
    """Returns the capability's models, or only the one of them that the call names."""
    names = list(dict.fromkeys(capability.models))
    if call.model is not None:
        if call.model not in names:
            detail = f"args.model is no candidate of {capability.id!r}. "
            raise Refused("arguments_invalid", detail + suggest(call.model, names))
        names = [call.model]
    return list(map(config.model, names))


def candidates(capability: Capability, call: ModelCall, config: Config) -> list[Model]:
    """Returns the models that may take the call, in order. Raises Refused if none may."""
    verdicts = [(model, unfit(model, call, config)) for model in listed(capability, call, config)]
    if fit := [model for model, refusal in verdicts if refusal is None]:
        return fit
    refusals = [refusal for _, refusal in verdicts if refusal]
    details = " ".join(dict.fromkeys(refusal.detail for refusal in refusals))
    raise Refused(refusals[0].reason, f"{details} Nothing was sent.")


def checked_call(capability: Capability, args: Mapping[str, Any]) -> ModelCall:
    """Raises Refused for bad args. A caller can raise the privacy class, and never lower it."""
    given = dict(args)
    try:
        if capability.prompt:  # The args then fill the template, and only `privacy` is an option.
            given = {"privacy": args.get("privacy")}
            given["prompt"] = paths.fill(capability.prompt, {"args": args})
        if capability.system:
            if given.get("system") is not None:
                raise InputError("args.system: the capability sets this. Leave it out.")
            given["system"] = paths.fill(capability.system, {"args": args})
        call = ModelCall.model_validate(given)
    except paths.Unresolved as error:
        detail = f"The prompt is made from {error.path}, which is missing."
        raise Refused("arguments_invalid", detail) from None
    except ValidationError as error:
        raise Refused("arguments_invalid", explain(error, "args")) from None
    except InputError as error:
        raise Refused("arguments_invalid", str(error)) from None
    return call.model_copy(update={"privacy": stricter(capability.privacy, call.privacy)})


def model_holds(
    capability: Capability, context: dict[str, Any], config: Config, declared: Mapping[str, int]
) -> list[dict[str, int]]:
    """Returns the amounts to hold for all candidates, then for all but the dearest, and so on.

    Admission takes the first that fits, so a spent budget rules out dear models and not free ones.
    """
    call = checked_call(capability, context["args"])
    models = candidates(capability, call, config)
    if "run" in context and (pair := config.runs.models) and config.model(pair.primary) in models:
        stand_in = config.model(pair.fallback)
        models += [] if unfit(stand_in, call, config) else [stand_in]
    costs = sorted(map(call.to_hold, models), key=lambda c: (c.get("usd", 0), c["tokens"]))
    return [dearest([declared, *costs[:count]]) for count in range(len(costs), 0, -1)]
