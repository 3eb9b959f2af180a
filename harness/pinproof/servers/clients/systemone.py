"""A /v1/systemone server: our proxy, llama-server's own route, or anybody's."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from pinproof.errors import Violation
from pinproof.oracles.systemone import assert_well_formed
from pinproof.servers.clients.endpoint import Endpoint, reading


@dataclass
class Judgement:
    answers: dict[str, dict[str, Any]]
    input_tokens: int | None
    decoded_tokens: int | None  # what the server says it really decoded; only our proxy does
    tolerance: float
    raw: dict[str, Any] = field(repr=False)


class SystemOne:
    def __init__(self, endpoint: Endpoint, tolerance: float) -> None:
        self.endpoint, self.tolerance, self.model = endpoint, tolerance, endpoint.model
        endpoint.control = lambda: self.ask("It is.", {"q": {"type": "noul", "instructions": "Is it?"}})

    @staticmethod
    def request(state: Any, questions: dict[str, Any]) -> dict[str, Any]:
        return {"model": "jev-latest", "state": state, "questions": questions}

    def ask_together(self, requests: Sequence[tuple[Any, dict[str, Any]]]) -> list[Judgement]:
        """Each (state, questions) from a client of its own, all at once."""
        with ThreadPoolExecutor(len(requests)) as clients:
            return list(clients.map(lambda request: self.ask(*request), requests))

    def ask(self, state: Any, questions: dict[str, Any]) -> Judgement:
        reply = self.endpoint.send("POST", "/v1/systemone", self.request(state, questions)).accepted()
        body, decoded = reply.json(), reply.headers.get("X-Decoded-Tokens")
        with reading(body):
            answers = body["answers"]
            if set(answers) != set(questions):
                raise Violation(
                    f"the reply answers {list(answers)}, but {list(questions)} were asked", code="other-questions"
                )
            for name, question in questions.items():
                assert_well_formed(answers[name], question, name)
            usage = (body.get("usage") or {}).get("input_tokens")
            return Judgement(answers, usage, None if decoded is None else int(decoded), self.tolerance, body)
