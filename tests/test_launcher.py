"""A start that fails without saying why."""

import sys

import pytest

from pinproof.servers.runtime.instance import HOST, PORT, Command, StartFailed
from pinproof.servers.runtime.launcher import Launcher

SILENT_AT_FIRST = """
import http.server, pathlib, sys
mark = pathlib.Path(sys.argv[1])
with mark.open("a") as starts:
    starts.write(".")
if len(mark.read_text()) <= 3:
    sys.exit(1)
if sys.argv[2] == "explains":
    sys.exit("error: unknown model architecture")
(mark.parent / "health").touch()
handler = lambda *given: http.server.SimpleHTTPRequestHandler(*given, directory=mark.parent)
http.server.HTTPServer((sys.argv[3], int(sys.argv[4])), handler).serve_forever()
"""


@pytest.mark.parametrize(("then", "log"), [("explains", "error: unknown model architecture"), ("serves", "")])
def test_later_start_gives_the_cause_and_never_hides_the_failure(tmp_path, then, log):
    command = Command((sys.executable, "-c", SILENT_AT_FIRST, str(tmp_path / "mark"), then, HOST, PORT))

    with pytest.raises(StartFailed) as raised:
        Launcher("process").serve(command, "llama", 60)

    assert (raised.value.exit_code, raised.value.log.strip()) == (1, log)
    assert (tmp_path / "health").exists() == (then == "serves")


def test_start_that_never_gives_a_cause_still_fails():
    with pytest.raises(StartFailed, match="exit code 1"):
        Launcher("process").serve(Command(("/bin/false",)), "llama", 60)
