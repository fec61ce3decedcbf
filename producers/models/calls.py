"""What an action asks of a model, how large that is, and what it can cost."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from ...ledger.config.fields import Count, Section
from ...ledger.config.models import Effort, Model, Price, Privacy
from ...ledger.formats import values
from ...ledger.formats.schemas.schema import Schema
from ...ledger.formats.units import ONE
from .privacy import Work

_BYTES_PER_TOKEN = 4
_TEMPLATE_TOKENS = 16  # What a chat template may put around one message.
_MILLION = 1_000_000


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def valid_schema(document: dict[str, Any]) -> dict[str, Any]:
    Schema(document)
    return document


class Message(Section):
    role: Literal["system", "user", "assistant"]
    content: str


class ModelCall(Section):
    """The args of a capability with `models`."""

    prompt: Annotated[str, AfterValidator(_not_blank)] | None = None
    messages: tuple[Message, ...] = ()
    system: str = ""
    reply_schema: Annotated[dict[str, Any], AfterValidator(valid_schema)] | None = Field(
        None, alias="schema"
    )
    strict: bool = True
    max_output_tokens: Count | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    effort: Effort | None = None
    privacy: Privacy = "public"
    local_only: bool = False
    role: str | None = None
    model: str | None = None

    @model_validator(mode="after")
    def _one_input(self) -> Self:
        if (self.prompt is None) == (not self.messages):
            raise ValueError("give either `prompt` or `messages`")
        return self

    @property
    def work(self) -> Work:
        return Work(self.privacy, self.local_only)

    @cached_property
    def turns(self) -> list[dict[str, str]]:
        turns = [{"role": "system", "content": self.system}] if self.system else []
        turns += [{"role": "user", "content": self.prompt}] if self.prompt else []
        return turns + [{"role": turn.role, "content": turn.content} for turn in self.messages]

    @cached_property
    def _bytes(self) -> int:
        return sum(len(turn["content"].encode()) for turn in self.turns)

    @property
    def likely_tokens(self) -> int:
        return -(-self._bytes // _BYTES_PER_TOKEN)

    @property
    def most_tokens(self) -> int:
        """This is a safe upper bound, since no tokenizer makes a token of less than a byte."""
        schema = len(values.encode(self.reply_schema)) if self.reply_schema else 0
        return self._bytes + schema + _TEMPLATE_TOKENS * (len(self.turns) + 1)

    def output_limit(self, model: Model) -> int:
        """It is zero or less if the prompt leaves no room for a reply."""
        limits = [model.max_output_tokens, self.max_output_tokens or model.max_output_tokens]
        if model.context_window:
            limits.append(model.context_window - self.likely_tokens)
        return min(limits)

    def most(self, model: Model) -> "TokenCounts":
        return TokenCounts(self.most_tokens, self.output_limit(model) * model.completions)

    def to_hold(self, model: Model) -> dict[str, int]:
        """Returns the most that the call could cost.

        An unpriced model holds a millionth of a dollar, so that a spent budget does not let it
        through as if it were free.
        """
        return self.most(model).cost(model.price) | ({"usd": 1} if model.unpriced else {})


class TokenCounts(NamedTuple):
    input: int
    output: int
    cached: int = 0  # The part of the input that came from the provider's cache.

    def cost(self, price: Price | None) -> dict[str, int]:
        """Returns the cost in millionths, for each dimension that budgets and runs count."""
        fresh = self.input - self.cached
        counts = {
            "tokens": self.input + self.output,
            "input_tokens": self.input,
            "fresh_input_tokens": fresh,
            "cache_read_tokens": self.cached,
            "output_tokens": self.output,
            "turns": 1,
        }
        cost = {dimension: count * ONE for dimension, count in counts.items()}
        if price:
            cached_price = price.input if price.cached_input is None else price.cached_input
            total = fresh * price.input + self.cached * cached_price + self.output * price.output
            cost["usd"] = -(-total // _MILLION)
        return cost


def dearest(costs: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """Returns the largest amount in each dimension, which covers any one of the costs."""
    most: dict[str, int] = {}
    for cost in costs:
        most |= {name: max(amount, most.get(name, 0)) for name, amount in cost.items()}
    return most
