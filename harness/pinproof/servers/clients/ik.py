"""The ik MTP driver."""

from dataclasses import dataclass, field
from typing import Any

from pinproof.errors import BadInput, Refused, Unsupported, Violation
from pinproof.oracles.gbnf.analysis import parse_grammar
from pinproof.oracles.prediction import Prediction
from pinproof.servers.clients.endpoint import Endpoint, reading


@dataclass
class Generation(Prediction):
    accepted: list[int] = field(default_factory=list)  # drafts accepted in each step
    n_max: int = 0
    drafts: list[list[int]] = field(default_factory=list)  # of each round, where the caller sees them

    @property
    def accepted_drafts(self) -> int:
        return sum(self.accepted)

    @property
    def rejected_drafts(self) -> int:
        """With `p_min` 0 every step drafts `n_max` tokens, unless the batch or the context clamps it."""
        return sum(self.n_max - count for count in self.accepted)


class IkDriver:
    def __init__(self, endpoint: Endpoint, tolerance: float) -> None:
        self.endpoint, self.tolerance, self.model = endpoint, tolerance, endpoint.model
        endpoint.control = lambda: self.generate(self.tokenize("Once upon a time"), 1)

    def tokenize(self, text: str) -> list[int]:
        return list(self.endpoint.post("/tokenize", {"prompt": text})["tokens"])

    def generate(
        self, prompt: list[int], max_tokens: int, mtp: dict[str, Any] | None = None, **sizes: int
    ) -> Generation:
        """Greedy, or with `mtp` options through the glue. `sizes` are `n_ctx` and `n_batch`."""
        return self._generation("/generate", prompt, max_tokens, mtp, sizes)

    def drive(
        self, prompt: list[int], max_tokens: int, mtp: dict[str, Any] | None = None, **options: Any
    ) -> Generation:
        """With the driver choosing each token. `options` are a `grammar`, a `chunk` size, and a prefix to `restore`."""
        try:
            return self._generation("/drive", prompt, max_tokens, mtp, options)
        except Refused as refusal:
            if refusal.status == 501:
                raise Unsupported(refusal.said) from None
            raise

    def _generation(
        self, route: str, prompt: list[int], max_tokens: int, mtp: dict[str, Any] | None, more: dict[str, Any]
    ) -> Generation:
        def resume(forced: list[int]) -> Generation:
            return self._generation(route, prompt + forced, max_tokens - len(forced), mtp, more)

        reply = self.endpoint.post(route, {"prompt": prompt, "max_tokens": max_tokens, "mtp": mtp, **more})
        with reading(reply):
            if max_tokens and not reply["tokens"]:
                raise Violation("the reply is empty: no token was generated", code="empty-reply")
            return Generation(
                tokens=reply["tokens"],
                candidates=[dict(step) for step in reply["candidates"]],
                text=reply["text"],
                stop=reply["stop"],
                prompt_tokens=reply["prompt_tokens"],
                generated=len(reply["tokens"]),
                source="the greedy run" if mtp is None else "the MTP run",
                tolerance=self.tolerance,
                resume=resume,
                drafts=reply["drafts"],
                accepted=[step["accepted"] for step in reply["steps"]],
                n_max=(mtp or {}).get("n_max", 3),
            )

    def grammar(self, schema: Any) -> str:
        text = str(self.endpoint.post("/grammar", {"schema": schema})["grammar"])
        try:
            parse_grammar(text)
        except BadInput as error:
            raise Violation(f"the converted schema is not a grammar: {error}", code="bad-grammar") from None
        return text

    def abi(self, *calls: dict[str, Any], **sizes: int) -> list[dict[str, Any]]:
        """Raw ABI calls, in order, on one new context."""
        return list(self.endpoint.post("/abi", {"calls": calls, **sizes})["results"])
