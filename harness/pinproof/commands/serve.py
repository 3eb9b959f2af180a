"""`pinproof serve`: one subject on a pinned build, until interrupted."""

import argparse
import os
import time
from contextlib import closing, suppress

from pinproof.config.line import LaunchLine
from pinproof.config.options import Options
from pinproof.config.resolve import resolve
from pinproof.config.targets import JEV, KINDS, owner_of
from pinproof.errors import HOLDS, BadInput
from pinproof.models.own import own_model
from pinproof.servers.clients.endpoint import Endpoint
from pinproof.servers.runtime.process import free_port
from pinproof.servers.targets.engine import Engine
from pinproof.servers.targets.launch import Launch
from pinproof.servers.targets.resources import Resources
from pinproof.servers.targets.subjects import Ik, Jev
from pinproof.system.progress import say


def start(
    resources: Resources,
    subject: str,
    port: int = 0,
    context: int = 4096,
    line: LaunchLine | None = None,
    serial: bool = False,
) -> Endpoint:
    """Start a server that the caller must remove."""
    target, host = resources.targets.get(subject), resources.host
    if target is None or target.attached:
        raise BadInput(f"no pin here can be started as {subject}; pass --{owner_of(subject)} PIN")
    if line and not (host.own_model or line.model_is_here):
        raise BadInput(f"your launch line names {line.model}, which is not here; name the model with --model")
    if line and line.key_setting and not line.api_key:
        raise BadInput(f"{line.key_setting} in your launch line has no value here, so the server would be open to all")
    named = own_model(line.model) if line and line.model and not host.own_model else None
    model = host.own_model or named or host.model(None, default="hybrid" if isinstance(target, Ik) else "attention")
    if isinstance(target, Engine):
        launch = target.launch_under(line, model) if line else Launch(model, context=context)
        if launch.line and launch.line.replaced:
            say(f"replaced in your launch line: {', '.join(launch.line.replaced)}")
        return target.start(launch, port)
    if isinstance(target, Jev):
        mode = ("--jobs", "serial") if serial else ()
        return target.start_proxy(model, *mode, port=port, api_key=os.environ.get(JEV.key_variable, ""))
    assert isinstance(target, Ik)
    return target.start(model, port=port)


def run(values: argparse.Namespace) -> int:
    options, subject = Options.among(vars(values)), values.subject
    port = free_port(KINDS[subject].port if values.port is None else values.port)  # before a long build, not after
    with closing(Resources(resolve(options))) as resources:
        is_server = isinstance(resources.targets.get(subject), Engine)
        if options.server_args and not is_server:
            raise BadInput(f"--server-args is a line of llama-server, and {subject} is not one")
        if (serial := getattr(values, "serial", False)) and subject != JEV.name:
            raise BadInput("--serial is a mode of the jev proxy")
        endpoint = start(resources, subject, port, line=resources.spec.line if is_server else None, serial=serial)
        try:
            with suppress(KeyboardInterrupt):
                print(f"{subject} is listening on {endpoint.url}; Ctrl-C ends it", flush=True)
                while True:
                    time.sleep(1)
                    endpoint.raise_if_dead("service")
        finally:
            endpoint.remove()
    return HOLDS
