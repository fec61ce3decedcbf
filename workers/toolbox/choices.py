"""Tells what a caller chose from what defaults, factories and validators supplied."""

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import BaseModel, RootModel
from pydantic_core import to_jsonable_python

from ...ledger.formats.paths import MISSING
from ...producers.actions.origins import Place, differences, value_at, within
from .generated_defaults import reads_the_clock


class Choices:
    """Sorts the places in one call's args into the sets that `Origins` explains.

    It walks three things side by side: what was `given`, the `value` that validation made of it,
    and the JSON that will be `stored`.
    """

    def __init__(self) -> None:
        self.filled: set[Place] = set()
        self.doubtful: set[Place] = set()
        self.generated: set[Place] = set()
        self.contextual: set[Place] = set()
        self.generable: set[Place] = set()
        self.unordered: set[Place] = set()  # Lists that were passed as sets, in a random order.
        self._defaults: set[Place] = set()  # Fields that hold their own class's default.
        self._probed: dict[type, set[str]] = {}
        self._factories: dict[tuple[type, str], bool] = {}

    def compare(self, given: dict[str, Any], args: dict[str, Any], again: dict[str, Any]) -> None:
        """Whatever differs when the same call is validated again was generated."""
        filled = frozenset(self.filled)
        for place in differences(args, again):
            if within(place, filled) or value_at(given, place) in (MISSING, None):
                self.filled.add(place)
            else:
                self.doubtful.add(place)
            self.generated.add(place)

    def keep_what_picks_a_class(self, follow: Callable[[set[Place]], bool]) -> None:
        """To pass `Close()` for `Freeze | Close` is a choice, though its tag is only a default.

        `follow` says whether the values at some places would be the same if they were left out.
        A default that does not follow from the rest of the args counts as chosen.
        """
        if not self._defaults or follow(self._defaults):
            return
        implied: set[Place] = set()
        for name in sorted({str(place[-1]) for place in self._defaults}):
            places = {place for place in self._defaults if place[-1] == name}
            if follow(implied | places):
                implied |= places
        self.filled -= self._defaults - implied
        self.doubtful -= self._defaults - implied
        self.contextual -= self._defaults - implied

    def walk(self, given: Any, value: Any, stored: Any, place: Place) -> None:
        if isinstance(value, RootModel):
            self.walk(getattr(given, "root", given), value.root, stored, place)
        elif isinstance(stored, list) and isinstance(value, list | tuple):
            if isinstance(given, set | frozenset):
                # Python orders these alike in every process, and stored ids depend on that order.
                if not all(isinstance(item, int | float | Decimal | UUID) for item in given):
                    self.unordered.add(place)
            elif isinstance(given, list | tuple) and len(given) == len(value) == len(stored):
                for index, trio in enumerate(zip(given, value, stored, strict=True)):
                    self.walk(*trio, (*place, index))
        elif isinstance(stored, dict):
            if isinstance(given, Mapping) and _is_kept(given, stored):
                # A validator may have taken these from the caller's context, such as its user.
                self.contextual.update((*place, key) for key in stored if key not in given)
            if isinstance(value, Mapping) and len(value) == len(stored):
                for (key, item), name in zip(value.items(), stored, strict=True):
                    self.walk(value_at(given, (key,)), item, stored[name], (*place, name))
            elif isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
                self._walk_fields(given, value, stored, place)

    def _walk_fields(self, given: Any, value: Any, stored: dict[str, Any], place: Place) -> None:
        is_built_by_caller = not isinstance(given, Mapping)
        for name, key in _keys(value).items():
            if key not in stored:
                continue
            item, here = getattr(value, name), (*place, key)
            if isinstance(value, BaseModel) and name not in value.model_fields_set:
                self._walk_unset(value, name, stored[key], here, is_built_by_caller)
            elif not isinstance(value, BaseModel) and _holds_a_fixed_default(value, name):
                # A dataclass does not record which fields it was given, but a dict shows them.
                is_passed = not is_built_by_caller and key in given
                (self.doubtful if is_passed else self.filled).add(here)
                self._defaults.add(here)
            elif is_built_by_caller and name in self._generated_by_validators(value):
                self.doubtful.add(here)
                self.generated.add(here)
            else:
                passed = item if is_built_by_caller else given.get(key, given.get(name, item))
                self.walk(passed, item, stored[key], here)
                if self._has_generator(value, name) or name in self._generated_by_validators(value):
                    self.generable.add(here)

    def _walk_unset(
        self, model: BaseModel, name: str, stored: Any, place: Place, is_built_by_caller: bool
    ) -> None:
        """A field that was never set may still have been changed in place, as by `append`."""
        item, default = getattr(model, name), _default_of(model, name)
        is_generated = self._has_generator(model, name)
        is_record = isinstance(item, BaseModel) or dataclasses.is_dataclass(item)
        can_change = isinstance(item, tuple) or not isinstance(item, Hashable)
        if item == default:
            self.filled.add(place)
            self._defaults.add(place)
        elif is_built_by_caller and (is_record or (can_change and not is_generated)):
            self.walk(item, item, stored, place)
        elif is_generated:
            (self.doubtful if is_built_by_caller and can_change else self.filled).add(place)
            self.generated.add(place)
        else:  # Its factory gave another value then, perhaps from the caller's context.
            self.contextual.add(place)

    def _has_generator(self, value: Any, name: str) -> bool:
        """Whether a model's field has a factory that gives a new value each time."""
        if not isinstance(value, BaseModel):
            return False
        if (field := (type(value), name)) not in self._factories:
            factory = type(value).model_fields[name].default_factory
            try:
                self._factories[field] = factory is not None and (
                    reads_the_clock(factory) or _default_of(value, name) != _default_of(value, name)
                )
            except Exception:  # It needs something that this caller has not got.
                self._factories[field] = False
        return self._factories[field]

    def _generated_by_validators(self, value: Any) -> set[str]:
        """Finds the fields for which the class makes up a new value if they are left out.

        An instance does not show which of its values were made up, so the class is tried out.
        """
        if (kind := type(value)) not in self._probed:
            names = _keys(value) if _has_validators(kind) else ()
            self._probed[kind] = {name for name in names if _is_made_up(value, name)}
        return self._probed[kind]


def _keys(value: Any) -> dict[str, str]:
    """Maps the name of each field of a model or dataclass to its key in the JSON."""
    if (fields := getattr(type(value), "__pydantic_fields__", None)) is None:
        return {field.name: field.name for field in dataclasses.fields(value)}
    return {name: field.serialization_alias or name for name, field in fields.items()}


def _default_of(value: Any, name: str) -> Any:
    """Returns the default that the field would get now, or a sentinel if it has none."""
    if fields := getattr(type(value), "__pydantic_fields__", None):
        data = {other: getattr(value, other, None) for other in fields}
        return fields[name].get_default(call_default_factory=True, validated_data=data)
    field = value.__dataclass_fields__[name]
    return field.default_factory() if callable(field.default_factory) else field.default


def _holds_a_fixed_default(value: Any, name: str) -> bool:
    """Whether a dataclass's field holds a default that is the same for every caller.

    A factory's value counts only if it is empty, since the factory may read the caller's context.
    """
    field = getattr(type(value), "__pydantic_fields__", value.__dataclass_fields__)[name]
    item = getattr(value, name)
    return bool(_default_of(value, name) == item) and not (callable(field.default_factory) and item)


def _is_kept(given: Any, stored: Any) -> bool:
    """Whether all that was passed is there unchanged, so that the rest was only added."""
    if isinstance(given, Mapping) and isinstance(stored, dict):
        return all(key in stored and _is_kept(item, stored[key]) for key, item in given.items())
    if isinstance(given, list | tuple) and isinstance(stored, list):
        return len(given) == len(stored) and all(map(_is_kept, given, stored))
    return bool(given == stored or to_jsonable_python(given, serialize_unknown=True) == stored)


def _has_validators(kind: type) -> bool:
    hooks = getattr(kind, "__pydantic_decorators__", None)
    return bool(
        (hooks and (hooks.model_validators or hooks.field_validators))
        or (hooks and (hooks.root_validators or hooks.validators))
        or getattr(kind, "__pydantic_post_init__", None)
        or getattr(kind, "__pydantic_custom_init__", None)
        or hasattr(kind, "__post_init__")
    )


def _is_made_up(value: Any, name: str) -> bool:
    others = {other: getattr(value, other) for other in _keys(value) if other != name}
    try:
        one, other = (getattr(_built(type(value), others), name) for _ in range(2))
    except Exception:  # The field is required.
        return False
    return bool(one != other)


def _built(kind: type, fields: dict[str, Any]) -> Any:
    if issubclass(kind, BaseModel):
        return kind.model_validate(copied(fields), by_name=True)
    return kind(**copied(fields))


def copied(given: Any) -> Any:
    """Makes a copy for validators, which may write into a dict or list, or use up an iterator."""
    if isinstance(given, Iterator):
        return [copied(item) for item in given]
    if type(given) is dict:
        return {key: copied(item) for key, item in given.items()}
    return type(given)(map(copied, given)) if type(given) in (list, tuple) else given
