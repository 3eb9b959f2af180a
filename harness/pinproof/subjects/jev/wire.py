"""Validation of a /v1/systemone request, in jev's stages and with its error shapes."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..serving import HttpError

MAX_QUESTIONS, MAX_ID, MAX_TEXT, MAX_STATE_BYTES, MAX_DEPTH = 1024, 128, 8000, 256000, 98
MAX_OPTIONS, MAX_LEVELS = 26, 10
_MAX_ECHO_DEPTH = 16
_SURROGATE = re.compile("[\ud800-\udfff]")
_DEFAULT_INSTRUCTIONS = {
    "noul": "Does the evidence support a yes?",
    "choice": "Which option fits the evidence best?",
    "score": "Which level fits the evidence best?",
}
_MESSAGES = {
    "missing": "Field required",
    "extra_forbidden": "Extra inputs are not permitted",
    "model_attributes_type": "Input should be a valid dictionary or object to extract fields from",
    "string_type": "Input should be a valid string",
    "dict_type": "Input should be a valid dictionary",
    "list_type": "Input should be a valid list",
    "string_too_short": "String should have at least 1 character",
    "string_too_long": f"String should have at most {MAX_TEXT} characters",
    "string_unicode": "Input should be a valid string, unable to parse raw data as a unicode string",
    "too_short": "Dictionary should have at least 1 item",
    "too_long": f"Dictionary should have at most {MAX_QUESTIONS} items",
    "union_tag_not_found": "Unable to extract tag using discriminator 'type'",
    "union_tag_invalid": "Input tag should be one of 'noul', 'choice', 'score'",
    "recursion_loop": f"Nesting is deeper than {MAX_DEPTH} containers",
}
_NO_INPUT = object()
Location = tuple[str | int, ...]
Errors = Iterator[dict[str, Any]]


@dataclass
class Question:
    kind: str
    instructions: str
    criteria: Any = None  # as it was sent
    texts: list[str] = field(default_factory=list)  # of the options or levels


def _error(kind: str, location: Location, value: Any = _NO_INPUT, message: str = "") -> dict[str, Any]:
    item = {"type": kind, "loc": ["body", *location], "msg": message or _MESSAGES[kind]}
    return item if value is _NO_INPUT else {**item, "input": _echo(value)}


def _echo(value: Any, depth: int = 0) -> Any:
    """The offending value, made safe to send back as JSON."""
    if isinstance(value, dict | list) and depth > _MAX_ECHO_DEPTH:
        return "..."
    if isinstance(value, dict):
        return {_echo(key): _echo(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_echo(item, depth + 1) for item in value]
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


def invalid(message: str, *location: str) -> HttpError:
    return HttpError(422, [_error("value_error", location, message=f"Value error, {message}")])


def _refuse_if_any(errors: Errors) -> None:
    if found := list(errors):
        raise HttpError(422, found)


def parse(body: bytes, content_type: str) -> Any:
    """A body that is not declared as JSON stays text, which the next stage refuses."""
    if not re.fullmatch(r"application/(.+\+)?json", content_type.partition(";")[0].strip().lower()):
        return body.decode(errors="replace") or None
    try:
        return json.loads(body.decode("utf-8-sig")) if body else None
    except json.JSONDecodeError as error:
        item = {**_error("json_invalid", (error.pos,), {}, "JSON decode error"), "ctx": {"error": error.msg}}
        raise HttpError(422, [item]) from None
    except (ValueError, RecursionError):
        raise HttpError(400, "There was an error parsing the body") from None


def validate(body: Any, served_name: str) -> tuple[Any, dict[str, Question]]:
    """The state and the questions of a parsed body."""
    _refuse_if_any(_body_errors(body))
    if body["model"] != served_name and not body["model"].startswith("jev-"):
        raise invalid(f"unknown model; this server has {served_name} and jev-latest", "model")
    try:
        questions = {name: _question(raw) for name, raw in body["questions"].items()}
    except ValueError:
        raise invalid("NaN and infinity are not allowed in a question") from None
    _refuse_if_any(error for name, question in questions.items() for error in _text_errors(name, question))
    if len(questions) > MAX_QUESTIONS:
        raise HttpError(422, [_error("too_long", ("questions",))])
    _check_state(body["state"])
    if any(not name.strip() or len(name) > MAX_ID or _SURROGATE.search(name) for name in questions):
        raise invalid(f"a question id must be non-blank text of at most {MAX_ID} characters")
    return body["state"], questions


def _body_errors(body: Any) -> Errors:
    if not isinstance(body, dict):
        yield _error("missing" if body is None else "model_attributes_type", (), body)
        return
    fields = ("model", "state", "questions")
    yield from (_error("missing", (name,), body) for name in fields if name not in body)
    model, questions = body.get("model", "jev-"), body.get("questions")
    if not isinstance(model, str) or not model:
        yield _error("string_too_short" if model == "" else "string_type", ("model",), model)
    if "state" in body:
        yield from _structured_errors(body["state"], ("state",))
    if isinstance(questions, dict) and questions:
        for name, question in questions.items():
            yield from _question_errors(question, ("questions", _echo(name)))
    elif "questions" in body:
        yield _error("too_short" if questions == {} else "dict_type", ("questions",), questions)
    yield from _unknown_keys(body, fields, ())


def _unknown_keys(value: dict[str, Any], known: tuple[str, ...], at: Location) -> Errors:
    return (_error("extra_forbidden", (*at, _echo(key)), value[key]) for key in value if key not in known)


def _structured_errors(value: Any, at: Location, nullable: bool = False) -> Errors:
    if not isinstance(value, str | dict | list) and not (nullable and value is None):
        for kind, branch in (("string_type", "str"), ("dict_type", "dict"), ("list_type", "list")):
            yield _error(kind, (*at, branch), value)
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
        if not level:
            return
    yield _error("recursion_loop", at, value)


def _question_errors(question: Any, at: Location) -> Errors:
    if not isinstance(question, dict):
        yield _error("model_attributes_type", at, question)
    elif "type" not in question:
        yield _error("union_tag_not_found", at, question)
    elif question["type"] not in list(_DEFAULT_INSTRUCTIONS):
        yield _error("union_tag_invalid", at, question)
    else:
        at = (*at, question["type"])
        errors = [
            *_structured_errors(question.get("instructions"), (*at, "instructions"), nullable=True),
            *_criteria_errors(question, (*at, "criteria")),
            *_unknown_keys(question, ("type", "instructions", "criteria"), at),
        ]
        yield from errors or _count_errors(question, at)


def _criteria_errors(question: dict[str, Any], at: Location) -> Errors:
    kind, criteria = question["type"], question.get("criteria")
    if kind == "noul" and criteria is None:
        return
    if "criteria" not in question:
        yield _error("missing", at, question)
    elif not isinstance(criteria, list if kind == "score" else dict):
        yield _error({"noul": "model_attributes_type", "choice": "dict_type", "score": "list_type"}[kind], at, criteria)
    else:
        entries = question["criteria"]
        for key, value in enumerate(entries) if kind == "score" else entries.items():
            if kind != "noul" or key in ("true", "false"):
                yield from _structured_errors(value, (*at, _echo(key)), nullable=kind != "score")
        if kind == "noul":
            yield from _unknown_keys(entries, ("true", "false"), at)


def _count_errors(question: dict[str, Any], at: Location) -> Errors:
    kind, criteria = question["type"], question.get("criteria") or ()
    most, noun = (MAX_OPTIONS, "options") if kind == "choice" else (MAX_LEVELS, "levels")
    if kind != "noul" and not 2 <= len(criteria) <= most:
        yield _error("value_error", at, question, f"Value error, a {kind} needs 2 to {most} {noun}")
    elif kind == "choice" and not all(name.strip() for name in criteria):
        yield _error("value_error", at, question, "Value error, option names must not be blank")


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"), allow_nan=False)


def _question(raw: dict[str, Any]) -> Question:
    kind, criteria = raw["type"], raw.get("criteria") or {}
    instructions = (raw.get("instructions") and _text(raw["instructions"])) or _DEFAULT_INSTRUCTIONS[kind]
    if kind == "choice":
        texts = [name if value in (None, "") else f"{name}: {_text(value)}" for name, value in criteria.items()]
    elif kind == "score":
        texts = [_text(level) for level in criteria]
    else:  # measured, but never shown to the model
        sides = (("Yes. ", "true"), ("No. ", "false"))
        texts = [lead + _text((criteria or {}).get(side) or "") for lead, side in sides]
    return Question(kind, instructions, criteria, texts)


def _text_errors(name: str, question: Question) -> Errors:
    at = ("questions", _echo(name), "boolean" if question.kind == "noul" else question.kind)
    texts: dict[Location, str] = {("instructions",): question.instructions}
    for index, text in enumerate(question.texts):
        places: dict[str, Location] = {
            "noul": ("false_description" if index else "true_description",),
            "choice": ("options", index, "description"),
            "score": ("levels", index),
        }
        texts[places[question.kind]] = text
    sound = True
    for place, text in texts.items():
        length = len(text.strip())
        fault = "string_too_long" if length > MAX_TEXT else "" if length else "string_too_short"
        if fault := "string_unicode" if _SURROGATE.search(text) else fault:
            sound = False
            yield _error(fault, (*at, *place))
    if sound and question.kind == "score" and len(set(question.texts)) < len(question.texts):
        yield _error("value_error", at, message="Value error, levels must differ")


def _check_state(state: Any) -> None:
    if not (state.strip() if isinstance(state, str) else state):
        raise invalid("the state is empty")
    try:
        size = len(json.dumps(state, ensure_ascii=False, allow_nan=False).encode())
    except UnicodeEncodeError:
        raise invalid("the state holds a lone surrogate") from None
    except ValueError:
        raise invalid("NaN and infinity are not allowed in the state") from None
    if size > MAX_STATE_BYTES:
        raise invalid(f"the state takes {size} bytes; the limit is {MAX_STATE_BYTES}")
