"""The plugin, as a user meets it."""

import pytest

from support import PROCESS, outcomes

CHECK = """
from pinproof.checks import assert_same_prediction

def test_warm_is_cold(server):
    cold = server.cold("Once upon a time")
    assert_same_prediction(server.complete("Once upon a time"), reference=cold)
"""


@pytest.fixture
def project(pytester):
    pytester.makeconftest('pytest_plugins = ["pinproof.plugin"]')
    return pytester


def test_installed_but_unused_it_changes_nothing(pytester):
    pytester.makepyfile("import sys\ndef test_it(): assert 'pinproof' not in sys.modules")
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_other_tests_run_as_before(project):
    project.makepyfile("def test_good(): pass\ndef test_bad(): assert False")
    result = project.runpytest_subprocess()
    result.assert_outcomes(passed=1, failed=1)
    assert result.ret == 1 and "= pinproof =" not in result.stdout.str()


@pytest.mark.engines
def test_five_line_check_runs(project):
    project.makepyfile(test_mine=CHECK)
    assert project.runpytest_subprocess("--llama=9222", *PROCESS, "--json=r.json").ret == 0
    assert outcomes(project.path / "r.json") == {"test_mine.py::test_warm_is_cold[llama]": "passed"}


@pytest.mark.engines
def test_golden_changes_only_on_request(project):
    def run(prompt, *flags):
        project.makepyfile(test_mine=f"def test_it(server, golden): golden('story', server.cold({prompt!r}).text)")
        return project.runpytest_subprocess("--llama=9222", *PROCESS, *flags)

    assert run("Once").ret == 3
    assert run("Once", "--snapshot-update").ret == 0
    stored = (project.path / "goldens/story.json").read_text()
    assert run("Once").ret == 0
    run("A longer one").stdout.fnmatch_lines(["*the golden trace story has drifted*"])
    assert (project.path / "goldens/story.json").read_text() == stored
