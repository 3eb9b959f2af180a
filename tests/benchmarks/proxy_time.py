"""The proxy on SmolLM2: five questions about a state of 300 tokens."""

import itertools
import sys
from contextlib import ExitStack

from measuring import SMOLLM, staged

from pinproof.checks.speed.ratio import interleave
from pinproof.oracles import systemone
from pinproof.oracles.agreement import FIVE_QUESTIONS, long_state

SECONDS = 10


def main(pin="9222", model=SMOLLM):
    serial = itertools.count(1000)

    def new_state():
        return f"{next(serial)} {long_state(0)}"

    with ExitStack() as exits:
        stage = staged(exits, llama=pin, model=model)
        proxy, server = stage.targets["jev"].proxy(), stage.targets["llama"].server()

        def together():
            proxy.ask(new_state(), FIVE_QUESTIONS)

        def separately():
            for name, question in FIVE_QUESTIONS.items():
                proxy.ask(new_state(), {name: question})

        def on_llama_server():
            state = new_state()
            for question in FIVE_QUESTIONS.values():
                server.complete(systemone.job_prompts(state, question, "")[0], 1)

        print(f"the state takes {len(server.tokenize(new_state()))} tokens")
        for title, rival in (("five cold requests", separately), ("llama-server with its cache", on_llama_server)):
            found = interleave(rival, together, SECONDS, until_decided=False)
            print(f"{title} over the proxy: {found.ratio:.2f} ({found.low:.2f} to {found.high:.2f})", flush=True)

        first = proxy.ask(state := new_state(), FIVE_QUESTIONS)
        together()
        again = proxy.ask(state, FIVE_QUESTIONS)
        gap = max(abs(first.answers[name]["noul"] - again.answers[name]["noul"]) for name in FIVE_QUESTIONS)
        print(f"a state seen before: {again.decoded_tokens} tokens decoded, not {first.decoded_tokens}; |dP| {gap:g}")


if __name__ == "__main__":
    main(*sys.argv[1:])
