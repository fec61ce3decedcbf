"""Asks a Decisions API which model should answer a call, and how hard that model should reason."""

from collections.abc import Mapping, Sequence
from typing import Any, Final, NamedTuple

from ...ledger.config.models import Model, Routing
from ...ledger.formats import paths
from ...ledger.formats.values import encode
from ...producers.models.calls import ModelCall, TokenCounts
from ..executors.http.client import Reply
from .client import Deadline, ModelClient
from .replies import body_of, malformed, name_in
from .usage import UNCOUNTED, Usage, usage_in

_TOKENS_PER_ANSWER = 64
_EFFORTS: Final = {
    "low": "A look-up, a rewording or a routine step.",
    "medium": "Several steps, or some judgement.",
    "high": "Long or subtle reasoning, where a slip is costly.",
}


class Choice(NamedTuple):
    """One answer, as it was read. `problem` is "" if it can be used."""

    choice: str | None
    confidence: float | None
    problem: str = ""


class RouteDecision(NamedTuple):
    choices: dict[str, Choice]  # The key is the question's name.
    usage: Usage
    reply_id: str
    decided_by: str  # The exact build of the deciding model.


def shape_of(call: ModelCall) -> dict[str, Any]:
    """Describes a call by counts alone, which is all that is sent if its text is private."""
    return {
        "turns": len(call.turns),
        "user_turns": sum(turn["role"] == "user" for turn in call.turns),
        "characters": sum(len(turn["content"]) for turn in call.turns),
        "reply_format": "text" if call.reply_schema is None else "json",
        "max_output_tokens": call.max_output_tokens,
    }


def option_ids(models: Sequence[Model]) -> dict[str, Model]:
    return {f"m{number}": model for number, model in enumerate(models, 1)}


def _described(model: Model) -> str:
    price = model.price
    if price and (price.input or price.output):
        cost = f"${price.input / 1e6:g} in and ${price.output / 1e6:g} out per million tokens"
    else:
        cost = "price unknown" if price is None and model.execution == "cloud" else "free"
    window = model.context_window and f"context window {model.context_window}"
    facts = [f"{model.model_tag}: {model.strength} strength", cost, window, model.description]
    return "; ".join(fact for fact in facts if fact)


def build_request(
    routing: Routing, call: ModelCall, models: Sequence[Model], *, text: bool, effort: bool
) -> dict[str, Any]:
    """`state` and every guidance are strings, the one form that all providers take."""
    facts = (f"{name}: {value}" for name, value in shape_of(call).items() if value is not None)
    state = "A request for a language model.\n" + "\n".join(facts)
    if text and (asked := [turn for turn in call.turns if turn["role"] == "user"]):
        state += "\n\nIts last user message begins:\n" + asked[-1]["content"][: routing.max_chars]
    questions = {}
    if len(models) > 1:
        questions["route"] = _question(
            "Choose the cheapest model that is still strong enough to answer this request well.",
            {option: _described(model) for option, model in option_ids(models).items()},
        )
    if effort:
        questions["effort"] = _question("Choose how hard the model should reason.", _EFFORTS)
    return {"model": routing.model, "state": state, "questions": questions}


def _question(instructions: str, criteria: Mapping[str, str]) -> dict[str, Any]:
    return {"type": "choice", "instructions": instructions, "criteria": dict(criteria)}


def most_tokens(request: Mapping[str, Any]) -> TokenCounts:
    return TokenCounts(len(encode(request)), _TOKENS_PER_ANSWER * len(request["questions"]))


async def send(
    client: ModelClient, routing: Routing, request: dict[str, Any], deadline: Deadline
) -> Reply:
    local = routing.execution == "local"
    return await client.send(routing.endpoint, routing.api_key, request, deadline, local=local)


def read(reply: Reply, request: Mapping[str, Any]) -> RouteDecision:
    """Raises Fault unless the reply holds answers. Each answer is then judged on its own."""
    body = body_of(reply)
    if not isinstance(answers := body.get("answers"), dict):
        raise malformed("The reply has no `answers` object.", usage_in(body))
    choices = {
        name: _choice(answers.get(name), question["criteria"])
        for name, question in request["questions"].items()
    }
    usage = usage_in(body) or UNCOUNTED
    return RouteDecision(choices, usage, name_in(body, "id"), name_in(body, "model"))


def _choice(answer: object, options: Mapping[str, str]) -> Choice:
    if not isinstance(answer, dict) or answer.get("type") != "choice":
        return Choice(None, None, "no_choice")
    if not isinstance(choice := answer.get("choice"), str):
        return Choice(None, None, "no_choice")
    if choice not in options:
        return Choice(choice[:100], None, "choice_outside_options")
    if (confidence := answer.get("confidence")) is None:
        confidence = paths.look_up(f"probabilities.{choice}", answer)
    if confidence is paths.MISSING:
        return Choice(choice, None)
    if type(confidence) not in (int, float) or not 0 <= confidence <= 1:
        return Choice(None, None, "no_choice")
    return Choice(choice, float(confidence))
