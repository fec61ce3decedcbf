"""The plain subset of JSON Schema that every host takes, as values that can be combined.

A shape is a list of forms, and a value fits it if it fits one of them. A form has one type. No
combination here ever refuses a value that should fit: what a form cannot express is kept in its
`rules`, as a sentence for the model to read.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...ledger.formats import values

TYPES = ("string", "number", "boolean", "object", "array", "null")

# Anthropic's API turns down the whole request if one tool has a field with another name.
_FIELD_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_MAX_FORMS = 24
_MAX_STEPS = 10_000
_MAX_QUOTED_CHARS = 2_000


@dataclass(frozen=True)
class Form:
    type: str
    enum: Sequence[Any] | None = None
    bounds: Mapping[str, float] = field(default_factory=dict)  # Such as `minimum` and `maxLength`.
    fields: Mapping[str, "Shape"] = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    rest: "Shape | None" = None  # An array's items, or an object's other fields. None is anything.
    notes: Mapping[str, Any] = field(default_factory=dict)  # `title`, `description` and `default`.
    rules: list[str] = field(default_factory=list)

    def shape_of(self, name: str) -> "Shape":
        shape = self.fields.get(name, self.rest)
        return ANYTHING if shape is None else shape


Shape = list[Form]

ANYTHING: Shape = [Form(name) for name in TYPES]


class TooManySteps(Exception):
    """References and alternatives can multiply a short schema into millions of parts."""


def quoted(value: object) -> str:
    return values.storable(json.dumps(value, ensure_ascii=False), _MAX_QUOTED_CHARS)


class Shapes:
    """Combines and writes out the shapes of one schema, within a bounded number of steps."""

    def __init__(self, reword: Callable[[str], str]) -> None:
        self._reword = reword
        self._steps = 0

    def step(self) -> None:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise TooManySteps

    def both(self, first: Shape, second: Shape) -> Shape:
        if first is ANYTHING or second is ANYTHING:
            return second if first is ANYTHING else first
        forms = (self._both_forms(one, other) for one in first for other in second)
        return self.either([[form for form in forms if form]])

    def _both_forms(self, one: Form, other: Form) -> Form | None:
        if one.type != other.type and {one.type, other.type} != {"integer", "number"}:
            return None
        self.step()
        enum = other.enum if one.enum is None else one.enum
        if one.enum is not None and other.enum is not None:
            enum = [value for value in one.enum if value in other.enum]
        if enum is not None and not enum:
            return None
        bounds = {**one.bounds, **other.bounds}
        for name in one.bounds.keys() & other.bounds.keys():
            tighter = max if name.startswith("min") else min
            bounds[name] = tighter(one.bounds[name], other.bounds[name])
        rest = other.rest if one.rest is None else one.rest
        if one.rest is not None and other.rest is not None:
            rest = self.both(one.rest, other.rest)
        return Form(
            one.type if one.type == other.type else "integer",
            enum,
            bounds,
            {
                name: self.both(one.shape_of(name), other.shape_of(name))
                for name in {**one.fields, **other.fields}
            },
            _distinct([*one.required, *other.required]),
            rest,
            {**other.notes, **one.notes},
            _distinct([*one.rules, *other.rules]),
        )

    def either(self, shapes: Iterable[Shape]) -> Shape:
        forms: Shape = []
        for form in (form for shape in shapes for form in shape):
            self.step()
            for place, earlier in enumerate(forms[:_MAX_FORMS]):
                if _differ_only_in_values(earlier, form):
                    forms[place] = self._loosest([earlier, form])
                    break
            else:
                forms.append(form)
        if len(forms) <= _MAX_FORMS:
            return forms
        types = _distinct(form.type for form in forms)
        return [self.merged([form for form in forms if form.type == name]) for name in types]

    def merged(self, forms: Sequence[Form]) -> Form:
        """Merges forms of one type into one, and adds a rule that spells out the alternatives."""
        if len(forms) == 1:
            return forms[0]
        whole = self._loosest(forms)
        alternatives = quoted([self._difference(form, whole) for form in forms])
        return replace(whole, rules=[*whole.rules, f"It must fit one of these: {alternatives}."])

    def _loosest(self, forms: Sequence[Form]) -> Form:
        first = forms[0]
        enums = [form.enum for form in forms if form.enum is not None]
        rests = [form.rest for form in forms if form.rest is not None]
        bounds = {
            name: (min if name.startswith("min") else max)(form.bounds[name] for form in forms)
            for name in first.bounds
            if all(name in form.bounds for form in forms)
        }
        names = _distinct(name for form in forms for name in form.fields)
        return Form(
            first.type,
            [value for enum in enums for value in enum] if len(enums) == len(forms) else None,
            bounds,
            {name: self._loosest_field([form.shape_of(name) for form in forms]) for name in names},
            [name for name in first.required if all(name in form.required for form in forms)],
            self.either(rests) if len(rests) == len(forms) else None,
            _shared_notes(forms),
            _shared_rules(forms),
        )

    def _loosest_field(self, shapes: Sequence[Shape]) -> Shape:
        if all(shape == shapes[0] for shape in shapes):
            return shapes[0]
        if not any(shape is ANYTHING for shape in shapes):
            return self.either(shapes)
        described = [form for shape in shapes if shape is not ANYTHING for form in shape]
        return [Form(name, notes=_shared_notes(described)) for name in TYPES]

    def _difference(self, form: Form, whole: Form) -> dict[str, Any]:
        fields = {name: shape for name, shape in form.fields.items() if shape != whole.fields[name]}
        own = _without(form, whole.notes, whole.rules)
        schema = self.written([replace(own, fields=fields, required=[])])
        del schema["type"]
        if schema.pop("additionalProperties", None) is False:
            schema["only these fields"] = list(form.fields)
        required = [name for name in form.required if name not in whole.required]
        return schema | ({"required": required} if required else {})

    def written(self, shape: Shape) -> dict[str, Any]:
        """Writes JSON Schema. It uses `anyOf`, as Cursor cannot take a list as a `type`."""
        if len(shape) == 1:
            return self._with_text(*self.written_form(shape[0]), shape[0].notes)
        notes, rules = _shared_notes(shape), _shared_rules(shape)
        alternatives = [self.written([_without(form, notes, rules)]) for form in shape]
        return self._with_text({"anyOf": alternatives}, rules, notes)

    def _with_text(
        self, schema: dict[str, Any], rules: Sequence[str], notes: Mapping[str, Any]
    ) -> dict[str, Any]:
        schema = {**schema, **notes}
        sentences = [self._reword(schema.pop("description", "")), *rules]
        if "default" in schema and ("anyOf" in schema or schema["default"] is None):
            sentences.append(f"The default is {quoted(schema.pop('default'))}.")
        description = "\n".join(filter(None, sentences))
        return schema | ({"description": description} if description else {})

    def written_form(self, form: Form) -> tuple[dict[str, Any], list[str]]:
        """Returns the form's keywords, and sentences for the rules that those leave out."""
        self.step()
        schema: dict[str, Any] = {"type": form.type, **form.bounds}
        rules = list(form.rules)
        if form.enum is not None and form.type != "null":
            if form.type == "string" and all(form.enum):  # Gemini takes no other values in `enum`.
                schema["enum"] = _distinct(form.enum)
            else:
                rules.append(f"It must be one of {quoted(form.enum)}.")
        if form.type == "array":
            # OpenAI and VS Code need `items` in every array, and Codex reads `{}` as text.
            anything = {"type": list(TYPES), "items": {}}
            schema["items"] = anything if form.rest in (None, []) else self.written(form.rest or [])
            if form.rest == []:
                schema["maxItems"] = 0
        if form.type == "object":
            schema |= self._written_fields(form, rules)
        return schema, rules

    def _written_fields(self, form: Form, rules: list[str]) -> dict[str, Any]:
        listed, rest = {}, form.rest
        for name in _distinct([*form.fields, *form.required]):
            if not (shape := form.shape_of(name)):
                rules.append(f"Leave out {quoted(name)}.")
            elif _FIELD_NAME.fullmatch(name):
                listed[name] = self.written(shape)
            else:
                rest, need = None, "needs" if name in form.required else "may have"
                rules.append(f"It {need} the field {quoted(name)}: {quoted(self.written(shape))}.")
        schema: dict[str, Any] = {"properties": listed} if listed else {}
        if required := [name for name in form.required if name in listed]:
            schema["required"] = required
        if rest is not None:
            schema["additionalProperties"] = self.written(rest) if rest else False
        elif form.rest is not None:
            others = quoted(self.written(form.rest)) if form.rest else ""
            rules.append(f"Other fields must fit {others}." if others else "Add no other fields.")
        return schema


def _differ_only_in_values(one: Form, other: Form) -> bool:
    return (
        one.type == other.type
        and one.notes.get("description") == other.notes.get("description")
        and (one.enum is None or one.notes.get("title") == other.notes.get("title"))
        and replace(one, enum=other.enum, notes=other.notes) == other
    )


def _without(form: Form, notes: Mapping[str, Any], rules: Sequence[str]) -> Form:
    """Removes the notes and rules that are stated once for all the alternatives."""
    own_notes = {name: note for name, note in form.notes.items() if name not in notes}
    return replace(form, notes=own_notes, rules=[rule for rule in form.rules if rule not in rules])


def _shared_notes(forms: Sequence[Form]) -> dict[str, Any]:
    return {
        name: note
        for name, note in (forms[0].notes.items() if forms else ())
        if all(name in form.notes and form.notes[name] == note for form in forms)
    }


def _shared_rules(forms: Sequence[Form]) -> list[str]:
    return [rule for rule in forms[0].rules if all(rule in form.rules for form in forms)]


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))
