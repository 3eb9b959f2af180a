"""The manual's links lead somewhere, its commands exist, and its generated tables are current."""

import itertools
import re
import shlex

import pytest

from doc_tables import up_to_date
from pinproof.commands.arguments import COMMANDS, parser
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL_AND_GUIDES = ("tutorial", "pull-requests", "red-verdict", "traffic", "own-code", "cuda-runner", "offline")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def links(page):
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in target]


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in re.findall(r"^#+ (.+)", prose(page), re.M)
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_readme_leads_to_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= {link.partition("#")[0] for link in links(PAGES[0])}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_generated_tables_are_current(page):
    assert page.read_text() == up_to_date(page.read_text()), "run `python tests/doc_tables.py`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse(page):
    """Those in blocks, and the options of those in running text."""
    text = page.read_text().replace("\\\n", " ")
    blocks = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.S))
    for line in re.findall(r"^(?:\w+=\S+ )*pinproof (.*)", blocks, re.M):
        words = shlex.split(line.replace("--server-args ", "--server-args="), comments=True)
        parser().parse_args(itertools.takewhile(lambda word: word not in ("--", ">", "|", "&&", "&"), words))
    for command, rest in re.findall(r"`pinproof ([a-z]+)([^`\"]*)", prose(page)):
        assert set(re.findall(r" (--?[a-z][a-z-]*)", rest.partition(" -- ")[0])) <= {
            *COMMANDS[command].arguments,
            "--help",
        }


@pytest.mark.parametrize("name", COMMANDS)
def test_examples_in_the_help_parse(name):
    for example in COMMANDS[name].examples:
        words = shlex.split(example.partition(" -- ")[0].replace("--server-args ", "--server-args="))
        assert parser().parse_args(words).command == name


def test_tutorial_and_guides_are_short():
    assert sum(len((ROOT / "docs" / f"{name}.md").read_text().split()) for name in TUTORIAL_AND_GUIDES) < 6000
