"""The pins that a compose file gives to a Dockerfile's ARG."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from pinproof.config.repository.checkout import Checkout
from pinproof.config.repository.deployments import trail
from pinproof.config.repository.deployments.compose import IS_COMPOSE, Build, builds_in
from pinproof.config.repository.env_files import or_its_example
from pinproof.config.repository.sites import Form, Site
from pinproof.config.repository.spotting import Span, Text
from pinproof.errors import BadInput


def sites_of_builds(checkout: Checkout) -> Iterator[tuple[str, list[Site]]]:
    """For each build with arguments, its Dockerfile and the pins that this then has."""
    for name in checkout.yaml_holding(IS_COMPOSE) if checkout.mentioning else ():
        with suppress(BadInput), trail.followed() as files:  # the search for launch lines says why
            for build in builds_in(checkout.root / name, checkout) if "args" in checkout.text_of(name) else ():
                dockerfile = checkout.name_of(build.dockerfile)
                names = [name, *map(checkout.name_of, files)]
                if any(each in checkout.mentioning for each in (dockerfile, *names)):
                    text = Text(dockerfile, checkout.text_of(dockerfile), given=dict(_located(build, names, checkout)))
                    sites = (site for site in text.sites() if site.form is not Form.LOOKALIKE)
                    yield dockerfile, [replace(site, owner=build.service) for site in sites]


def _located(build: Build, names: list[str], checkout: Checkout) -> Iterator[tuple[str, tuple[Text, Span]]]:
    """Where each value is written: below its service's name if it is there, and else in an anchor or another file."""
    settings = Text(name := checkout.name_of(or_its_example(build.folder / ".env")), checkout.text_of(name))
    files = [Text(name, checkout.text_of(name), settings) for name in dict.fromkeys(names)]
    for variable, value in build.arguments.items():
        if value is None:
            yield from [(variable, (settings, span))] if (span := settings.value_of(variable)) else []
            continue
        pattern = re.compile(rf"""(?<!\w){re.escape(variable)}["']?\s*[:=]\s*["']?({re.escape(value)})(?![\w.-])""")
        for file in files:
            service = re.search(rf"""(?m)^\s+["']?{re.escape(build.service)}["']?:""", file.code)
            if found := pattern.search(file.code, service.end() if service else 0) or pattern.search(file.code):
                yield variable, (file, found.span(1))
                break
