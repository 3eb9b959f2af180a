"""Engine and user text stays text."""

import html.parser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from pinproof.results.report import html as page
from pinproof.results.report import junit, markdown, terminal
from pinproof.results.report.matrix import matrix_markdown
from support import check, report, verdict

NASTY = "</pre></details><script>x</script> ``` [a](b) ![i](j) | \x1b[2J\x00\ud800 ]]>\n# heading"
STEPS = {"servers": [], "models": [], "requests": [NASTY], "expected": NASTY, "actual": NASTY}
OLD = report(check(NASTY), pin=NASTY)
NEW = report(check(NASTY, "failed", message=NASTY, summary=NASTY, reproduction=STEPS), pin=NASTY)
DIFF, OLD, NEW = verdict(NEW, OLD), verdict(OLD), verdict(NEW)


def tags_of(document):
    tags, parser = set(), html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(document)
    return tags


@pytest.mark.parametrize("text", [terminal.verdict_text(each, True) for each in (NEW, DIFF)], ids=["check", "diff"])
def test_terminal_gets_no_control_character(text):
    assert "<script>" in text and text.replace("\n", "").isprintable()


@pytest.mark.parametrize("text", [page.verdict_html(NEW), page.verdict_html(DIFF)], ids=["check", "diff"])
def test_page_has_no_script_and_fetches_nothing(text):
    assert "&lt;script&gt;" in text and not tags_of(text) & {"script", "img", "iframe"}


@pytest.mark.parametrize(
    "text",
    [markdown.verdict_markdown(NEW), markdown.verdict_markdown(DIFF), matrix_markdown([OLD, NEW])],
    ids=["check", "diff", "matrix"],
)
def test_markdown_renders_it_as_code(text):
    rendered = MarkdownIt().enable("table").render(text)
    assert "&lt;script&gt;" in rendered and not tags_of(rendered) & {"script", "img", "a", "h1"}


@pytest.mark.parametrize("text", [junit.junit_xml(NEW), junit.junit_xml(DIFF)], ids=["check", "diff"])
def test_junit_parses(text):
    assert "<script>" in ElementTree.fromstring(text.encode()).find(".//failure").text


def test_junit_of_an_unverified_run_is_not_green():
    assert ElementTree.fromstring(junit.junit_xml(verdict(report())).encode()).find("testsuite").get("errors") == "1"


@pytest.mark.parametrize("letter", "x潮")
def test_markdown_fits_a_comment(letter):
    failures = (
        check(f"{i}", "failed", message=letter * 900, failure={"kind": "wrong", "code": f"c{i}"}) for i in range(500)
    )

    text = markdown.verdict_markdown(verdict(report(*failures)))

    assert len(text.encode()) < 65_536 and "500 findings affect you" in text and "And 480 more" in text
