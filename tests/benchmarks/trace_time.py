"""A diff of a conversation of five exchanges on SmolLM2, in turns with sending them to both builds."""

import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from measuring import SMOLLM, staged

from pinproof.checks.speed.ratio import seconds_of
from pinproof.checks.traces import replay, store
from pinproof.checks.traces.capture import cleaned

PINS = ("7327", "9222")
TOPICS = ("a ferry that leaves at dawn", "its captain", "the harbour", "a storm at sea", "the way home")


def converse(pin):
    """Starts the build, and gives the text of a trace."""
    with ExitStack() as exits:
        endpoint = staged(exits, llama=pin, model=SMOLLM, runtime="docker").targets["llama"].server().endpoint
        lines, messages = [store.header_line(replay.model_fingerprint(endpoint), pin)], []
        for topic in TOPICS:
            messages = [*messages, {"role": "user", "content": f"Write a paragraph about {topic}."}]
            request = {"messages": messages, "max_tokens": 128, "temperature": 0}
            exchange = replay.send(endpoint, store.Recorded(store.CHAT, request, 200, None))
            lines.append(cleaned(exchange).line())
            messages = [*messages, exchange.response["choices"][0]["message"]]
        return "".join(lines)


def send(pin, path):
    with ExitStack() as exits:
        endpoint = staged(exits, llama=pin, model=SMOLLM, runtime="docker").targets["llama"].server().endpoint
        assert all(replay.send(endpoint, each).status == 200 for each in store.read_exchanges(path))


def main(pairs="3"):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "talk.jsonl")
        path.write_text(converse(PINS[0]))
        words = ["diff", *PINS, "--only=deployment", "--traces=.", f"--model={SMOLLM}", "--runtime=docker", "--rerun"]

        def diff():
            subprocess.run([sys.executable, "-m", "pinproof", *words], cwd=folder, check=True)

        def both():
            for pin in PINS:
                send(pin, path)

        sent, diffed = zip(*((seconds_of(both), seconds_of(diff)) for _ in range(int(pairs))), strict=True)
    sent, diffed = statistics.median(sent), statistics.median(diffed)
    print(f"starting both builds and sending: {sent:.1f} s; the diff: {diffed:.1f} s ({diffed / sent:.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
