"""Has the parrot probe try to write a text under a constraint."""

import json
from collections.abc import Iterable
from functools import partial

from pinproof.checks.generated.grammars import LONGEST, Constraint
from pinproof.checks.generated.ledger import Ledger, breach
from pinproof.checks.generated.stage import started
from pinproof.errors import Violation
from pinproof.models.probes.parrot import Parrot
from pinproof.oracles.cases import TAKES_EFFECT, Case
from pinproof.oracles.gbnf.analysis import parse_grammar
from pinproof.oracles.gbnf.recognise import first_misfit
from pinproof.oracles.schemas import schema_judge
from pinproof.servers.clients.trial import as_control
from pinproof.servers.targets.engine import Engine

_PARROT = Parrot("{{ messages[0].content }}", (), (), LONGEST + 2)
_FLAGS = ("--no-warmup",)


def _fault(constraint: Constraint, text: str, finished: bool) -> str | None:
    if grammar := constraint.fields.get("grammar"):
        misfit = first_misfit(parse_grammar(grammar), text)
        return (
            None if misfit is None or (misfit == len(text) and not finished) else f"it leaves the grammar at {misfit}"
        )
    return schema_judge(constraint.fields["json_schema"])(text) if finished else None


def _judge(case: Case, constraint: Constraint, wish: str, text: str, finished: bool) -> None:
    case.text = text
    if not _fault(constraint, wish, True):
        # A schema's grammar may insist on a layout of its own, so there only OLD can say that a text must pass.
        if text != wish and "grammar" in constraint.fields:
            breach(
                case,
                TAKES_EFFECT,
                "too-strict",
                f"the grammar allows {wish!r}, but the model is made to write {text!r}",
            )
        return
    case.held = text != wish or not finished
    if text.isascii() and (fault := _fault(constraint, text, finished)):
        breach(case, TAKES_EFFECT, "constraint", f"the model gets to write {text!r}: {fault}")
    elif not case.held:
        breach(case, TAKES_EFFECT, "constraint", f"the model gets to write {text!r}")


def dictate_all(engine: Engine, constraints: Iterable[Constraint], ledger: Ledger) -> None:
    start = partial(
        started,
        engine,
        _PARROT.model("grammars"),
        context=256,
        flash_attention=False,
        kv_type="f32",
        flags=_FLAGS,
        private=True,
    )
    server = start()
    with as_control():
        if (text := server.complete(_PARROT.dictation(["Noon"], 0) or "", n_probs=0).text) != "Noon":
            raise Violation(f"the model writes {text!r}, not 'Noon'")
    for number, constraint in enumerate(constraints):
        for index, wish in enumerate(constraint.wishes):
            sent = f"{json.dumps(constraint.fields, ensure_ascii=False)}, on a model that wants {wish!r}"
            with ledger.case(f"{number}.{index}", sent, about=constraint.features) as case:
                body = {"prompt": _PARROT.dictation([wish], 0), "temperature": 0, "n_predict": len(wish.encode()) + 8}
                reply = server.endpoint.post("/completion", body | constraint.fields)
                _judge(case, constraint, wish, reply["content"], reply["stop_type"] == "eos")
            server = start() if server.endpoint.spoiled else server
