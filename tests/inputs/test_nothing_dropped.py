"""All that a user gives is exercised, refused, or named as not covered."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinproof.config.line import OWN_KEY, read_line
from pinproof.config.pins_file import load_pins
from pinproof.config.preset import with_private_presets
from pinproof.config.spec import Spec
from pinproof.errors import BadInput
from pinproof.results.records import Asked, CheckResult, Report, TargetFacts
from pinproof.results.report import html, junit, markdown, terminal
from pinproof.results.report.documents import to_json
from pinproof.results.verdict import decide
from support import pinproof, write

LIST = ["check", "--llama=9222", "--list"]
STACK = {
    "line": st.sampled_from([read_line("-c 512"), read_line("--embeddings"), read_line("--models-dir x")]),
    "model": st.just("m.gguf"),
    "draft_model": st.just("d.gguf"),
    "traces": st.just(Path("traces")),
    "client": st.just("a:B"),
    "checks": st.just((Path("checks"),)),
    "templates": st.just((Path("t.jinja"),)),
    "reference": st.just("url:x"),
}


def run_of(asked, results):
    plain = CheckResult(id="plain", promise="cache", target="llama", outcome="passed")
    checks = [plain.but(id=name, parts=[name], outcome=outcome) for name, outcome in results.items() if outcome]
    return Report(targets=[TargetFacts(name="llama", pin="1", runtime="process")], checks=[plain, *checks], asked=asked)


@given(stack=st.fixed_dictionaries({}, optional=STACK).filter(bool), data=st.data())
def test_input_with_no_evidence_is_never_passed_over(stack, data):
    inputs = Spec(**stack).inputs
    asked = Asked.by(Spec(**stack, asked=tuple(data.draw(st.sets(st.sampled_from(inputs))))))
    withheld, whole = data.draw(st.sampled_from(inputs)), dict.fromkeys(inputs, "passed")
    full = run_of(asked, whole)
    lacking = run_of(asked, whole | {withheld: data.draw(st.sampled_from([None, "unsupported", "error"]))})

    assert len(inputs) >= len(stack) and (decide(full).status, decide(full, full).not_covered) == (0, ())
    for verdict in (decide(lacking), decide(lacking, full), decide(lacking, lacking)):
        formats = (terminal.verdict_text, html.verdict_html, markdown.verdict_markdown, junit.junit_xml)
        named = [render(verdict).lower().partition("not covered:")[2] for render in formats]
        named.append(str(to_json(verdict)["not_covered"]))
        assert verdict.status or all(withheld in each for each in named)
    assert decide(full, lacking).status == 3 or withheld not in asked.parts


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["-k", "test_brokn_grammar"], "no check of this run fits"),
        (["-k", "test_broken_grammar or test_brokn_grammar"], "'test_brokn_grammar'"),
        (["-k", "grammar and (broken or brokn)"], "'brokn'"),
        (["--only=cache", "-k", "test_broken_grammar"], "no check of this run fits"),
        (["--only=custom"], "no check of this run fits"),
        (["--server-args", ""], "--server-args is empty"),
        (["--model", " "], "--model is empty"),
        (["--traces", ""], "--traces is empty"),
        (["-k", ""], "-k is empty"),
        (["--llama=8646"], "takes one value"),
        (["--model=a.gguf", "--model=b.gguf"], "takes one value"),
        (["--server-args=-c 512", "--server-args=-c 1024"], "gives -c twice"),
        (["--server-args=-m $NO_SUCH_MODEL"], "$NO_SUCH_MODEL"),
    ],
)
def test_what_would_be_dropped_is_refused(words, cause):
    Path("pins.toml").write_text('server_args = "-np 2"')

    assert cause in pinproof(*LIST, *words, status=2)


def test_repeated_options_add_up():
    def listed(*words):
        return {line.partition("::")[0] for line in pinproof(*LIST, *words).split()}

    assert {each.partition("/")[0] for each in listed("--only=mtp", "--only=grammar")} == {"mtp", "grammar"}
    assert listed("-k", "test_isa.py and not typo", "-k", "test_rerank.py") == {
        "grammar/test_isa.py",
        "embeddings/test_rerank.py",
    }


def test_every_check_of_the_user_is_in_the_run():
    for path, marker in {"a/build/test_b.py": "slow", "a/.x/test_c.py": "gpu", "more/test_d.py": "thorough"}.items():
        Path(path).parent.mkdir(parents=True)
        Path(path).write_text(f"import pytest\n@pytest.mark.{marker}\ndef test_it(): assert False")
    Path("pins.toml").write_text('checks = "a"')

    assert pinproof(*LIST, "--only=custom", "--checks=more").count("::test_it") == 3

    Path("a/smoke.py").write_text("def test_it(): assert False")
    assert "smoke.py holds checks" in pinproof(*LIST, "--only=custom", status=2)


def test_check_that_hides_another_of_its_name_is_refused():
    write({"a/test_b.py": "def test_it(): assert False\ndef test_it(): assert True"})

    assert "defines test_it twice" in pinproof(*LIST, "--only=custom", "--checks=a", status=2)


@pytest.mark.engines
def test_tests_that_pytest_passes_over_are_named():
    Path("a").mkdir()
    Path("a/conftest.py").write_text('collect_ignore = ["test_old.py"]')
    Path("a/test_old.py").write_text("def test_old(): assert False")
    Path("a/test_b.py").write_text("def test_fine(): assert 1\nclass Smoke:\n  def test_unseen(self): assert False")

    output = pinproof("check", "--llama=9222", "--runtime=process", "--checks=a", "--only=custom", status=3)

    assert "::test_unseen" in output.partition("did not collect test_b.py")[2] and "Not covered: test_old.py" in output


QUIET = """
import threading, numpy, pytest, pytest_soft

def test_subtest(subtests, good):
    for each in (True, good, True):
        with subtests.test():
            assert each

def test_subtest_before_a_skip(subtests, good):
    with subtests.test():
        assert good
    if not good:
        pytest.skip("no more")

def test_thread(good):
    def ask():
        assert good
    (thread := threading.Thread(target=ask)).start()
    thread.join()

def test_return(good):
    return good

def test_return_with_a_reason(good):
    return numpy.all([good]), "why"

def test_soft(good):
    pytest_soft.FAILED.extend([] if good else ["1 != 2"])
"""
SOFT = """
import pytest
FAILED = []

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if FAILED:
        report.outcome, report.longrepr = "failed", FAILED.pop()
    return report
"""


@pytest.mark.engines
@pytest.mark.parametrize("workers", [0, 2])
def test_failure_that_does_not_end_a_check_fails_it(workers):
    write(
        {
            "a/test_quiet.py": QUIET,
            "a/conftest.py": "import pytest\n@pytest.fixture(params=[True, False])\n"
            "def good(request): return request.param",
            "pytest_soft.py": SOFT,
            "soft-1.dist-info/METADATA": "Name: soft\nVersion: 1\n",
            "soft-1.dist-info/entry_points.txt": "[pytest11]\nsoft = pytest_soft\n",
        }
    )
    words = ["--runtime=process", "--checks=a", "--only=custom", f"-n={workers}", "--json=r.json"]

    pinproof("check", "--llama=9222", *words, status=1)

    ends = [("True" in each["id"], each["outcome"]) for each in json.loads(Path("r.json").read_text())["checks"]]
    assert sorted(ends) == [(False, "failed")] * 6 + [(True, "passed")] * 6


@pytest.mark.parametrize(
    "text",
    [
        "llama-server -c 512 \\\n  # the slots\n  -np 4",
        "llama-server \\\n  -c 512 \\\n  # -ctk q8_0 \\\n  -np 4",
        "llama-server -c 512 \\ # it's the context\n  -np 4 # the slots \\\n",
        "N=4; llama-server -c 512 ${DRAFT:+-md $DRAFT} ${N:+-np $N}",
        "source llama.env && llama-server -c $SIZE $MORE",
        ". ./llama.env; EMPTY=; llama-server $EMPTY -c 512 ${NOTHING:-} --port 80 $MORE",
        "llama-server --log_file my.log -c 512 --slot_save_path slots -lcd x.bin --log-prompts-dir p -np 4",
    ],
)
def test_each_part_of_a_line_is_read(text):
    Path("llama.env").write_text('SIZE=512\r\nMORE="-np 4"\r\n')

    assert read_line(text).flags == ("-c", "512", "-np", "4")


def test_variables_of_a_sourced_file_reach_the_server_as_in_a_shell():
    Path("e").write_text("A=1\ndeclare -x B=2\nC=3\nexport C\nLLAMA_ARG_CTX_SIZE=512\nexport D=4\nunset D")

    assert list(read_line("source e; llama-server").variables) == ["B", "C", "LLAMA_ARG_CTX_SIZE"]
    assert "A" in read_line("set -a; source e; set +a; llama-server").variables


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("source absent.env; llama-server -np 4", "absent.env"),
        ("export $(grep -v '^#' .env | xargs) && llama-server -np 4", "grep"),
        ("OPTS+=' -np 4'; llama-server $OPTS", "does not read"),
        ("./start.sh -np 4", "start.sh"),
        ("llama-server -np 4 && ./start.sh", "start.sh"),
        ("bash wrap llama-server -np 4", "runs bash"),
        ("llama-server -np 4; configure-it", "configure-it"),
        ("llama-server --port 80 $EXTRA_FLAGS", "EXTRA_FLAGS"),
        ("llama-server -m x.gguf $EXTRA_FLAGS", "EXTRA_FLAGS"),
        ("llama-server --api-key k $EXTRA_FLAGS", "EXTRA_FLAGS"),
        ("$EXTRA_FLAGS -np 4", "EXTRA_FLAGS"),
        ('llama-server -m "${MODEL:-}"', "value of -m is empty"),
        ("if [ -e x ]; then N=1; else N=4; fi; llama-server -np $N", "depends on a condition"),
        ("N=4; [ -e x ] && N=1; llama-server -np $N", "depends on a condition"),
    ],
)
def test_part_of_a_line_that_cannot_be_read_is_named(text, cause):
    with pytest.raises(BadInput, match=cause):
        read_line(text)


@pytest.mark.parametrize(
    "text", ["--api-key $NO_KEY", "--api_key s3cret", "--api-key-file absent", "LLAMA_API_KEY=$NO_KEY"]
)
def test_checks_use_a_key_of_their_own(text):
    assert read_line(f"{text} -np 2").with_own_key().api_key == OWN_KEY
    assert not read_line("-np 2").with_own_key().api_key


def test_preset_is_copied_with_absolute_paths_and_none_to_write_to(tmp_path, own_cache):
    Path("a.gguf").touch()
    Path("p.ini").write_text("[a]\nmodel = a.gguf ; ours\nlog_file = my.log\nnonsense\n")

    (copy,) = with_private_presets(read_line("--models-preset p.ini"), Path, on_gpu=False).files

    assert copy.read_text() == f"[a]\nmodel = {tmp_path}/a.gguf ; ours\n\nnonsense\n"


def test_init_sets_nothing_aside():
    pinproof("init", "--server-args", "llama-server -np 2")

    assert not load_pins(Path("pins.toml").absolute()).lists and "# relies_on = " in Path("pins.toml").read_text()
