"""Replay time and memory for 1,000 and 10,000 exchanges."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from measuring import staged, timed_check

from pinproof.checks.traces import replay, store
from pinproof.checks.traces.capture import cleaned

DISTINCT = 100


def main():
    with ExitStack() as exits:
        endpoint = staged(exits).targets["llama"].server().endpoint
        heading = store.header_line(replay.model_fingerprint(endpoint), "9222")
        requests = [{"prompt": f"Log {index}.", "n_predict": 2, "temperature": 0} for index in range(DISTINCT)]
        exchanges = [replay.send(endpoint, store.Recorded(store.COMPLETION, each, 200, None)) for each in requests]
    lines, figures = "".join(cleaned(exchange).line() for exchange in exchanges), []
    for count in (1000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "trace.jsonl").write_text(heading + lines * (count // DISTINCT))
            options = ["--llama=9222", "--runtime=process", f"--traces={folder}", "-k", "test_replies_are_as_recorded"]
            report, wall, peak = timed_check(*options)
        (check,) = report["checks"]
        figures.append((wall, check["seconds"]))
        print(f"{check['evidence']['replay']['compared']} exchanges: {check['outcome']}, {wall:.1f} s, {peak:.0f} MB")
    commands, checks = (many / few for few, many in zip(*figures, strict=True))
    print(f"ratio of the commands {commands:.1f}, of the checks alone {checks:.1f}")


if __name__ == "__main__":
    main()
