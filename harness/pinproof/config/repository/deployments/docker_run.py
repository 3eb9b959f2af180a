"""The container of a `docker run` command."""

import os
from dataclasses import replace
from pathlib import Path

from pinproof.config.places import Places
from pinproof.config.repository.deployments import variables
from pinproof.config.repository.deployments.service import Service
from pinproof.config.repository.env_files import or_its_example
from pinproof.config.words import UNSET, Value
from pinproof.errors import BadInput
from pinproof.system.files import user_path

# Docker's and Podman's options that take no value.
_SWITCHES = """
    --rm --detach --interactive --tty --init --privileged --read-only --publish-all --no-healthcheck --quiet
    --oom-kill-disable --sig-proxy --disable-content-trust --use-api-socket --replace --rmi --no-hosts --env-host
""".split()  # noqa: SIM905


def runs_a_container(words: list[Value]) -> int | None:
    """Where its options start."""
    plain = [os.path.basename(each.text) for each in words]
    start = next((index for index, word in enumerate(plain[:4]) if word in ("docker", "podman", "nerdctl")), None)
    if start is None or not (
        verb := next((each for each in ("run", "create") if each in plain[start : start + 3]), None)
    ):
        return None
    return plain.index(verb, start) + 1


def container_of(host: Service, words: list[Value]) -> Service:
    """`words` follow `run`. `host` is what runs docker."""
    folder, outer = host.places.folder, variables.from_environment() | dict(host.variables)
    service, mounts, found = replace(host, program=(), unread=()), list[tuple[str, Path]](), dict[str, Value]()
    workdir = "/app"
    while words and (word := words.pop(0)).text.startswith("-"):
        option, equals, _ = word.text.partition("=")
        if option in _SWITCHES or not option.lstrip("-ditPq"):
            continue
        value = word.after(len(option) + 1) if equals else words.pop(0) if words else Value()
        text = value.text.replace(f"{UNSET}$(pwd)", ".").replace(f"{UNSET}`pwd`", ".")
        if option in ("-e", "--env"):
            found |= (
                dict([pair]) if (pair := value.assignment()) else {text: outer.get(text, Value.unknown(f"${text}"))}
            )
        elif option == "--env-file":
            if UNSET not in text and (path := or_its_example(user_path(text, folder))).is_file():
                found = variables.as_docker_reads(path, outer) | found
            if UNSET in text or not user_path(text, folder).is_file():
                service = replace(service, unread=(*service.unread, f"its --env-file {text.replace(UNSET, '')}"))
        elif option in ("-v", "--volume", "--mount") and UNSET not in text:
            parts = dict(each.partition("=")[::2] for each in text.split(","))
            named = [
                parts.get("source") or parts.get("src"),
                parts.get("target") or parts.get("dst") or parts.get("destination"),
            ]
            source, goal, *_ = named if option == "--mount" else [*text.split(":"), ""]
            mounts += [(goal, user_path(source, folder))] if goal and source and source[0] in "./~" else []
        elif option == "--entrypoint":
            service = replace(service, program=(value,))
        elif option == "--name" and value.is_typed:
            service = replace(service, name=text)
        elif option in ("-w", "--workdir"):
            workdir = text
    else:
        if word.text.startswith("-"):
            raise BadInput(f"{host.origin}: the command names no image")
    places = Places(folder, tuple(mounts), workdir)
    return replace(service, image=word.text, places=places, arguments=tuple(words), variables=found)
