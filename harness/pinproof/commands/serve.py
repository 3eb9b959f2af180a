"""`pinproof serve`: one subject on a pinned build, until interrupted."""

import argparse
import os
import time
from contextlib import closing, suppress

from pinproof.clients.endpoint import Endpoint
from pinproof.commands.runs import stage_for
from pinproof.errors import HOLDS, BadInput
from pinproof.runtime.process import free_port
from pinproof.session.stage import Stage
from pinproof.targets.engine import Engine
from pinproof.targets.launch import Launch
from pinproof.targets.subjects import Ik, Jev

_PORTS = {"llama": 8080, "jev": 8153, "ik": 8154}


def start(stage: Stage, subject: str, port: int = 0, context: int = 4096) -> Endpoint:
    """Start a server that the caller must remove."""
    target = stage.targets.get(subject)
    if target is None or target.attached:
        raise BadInput(f"no pin here can be started as {subject}; pass --{'ik' if subject == 'ik' else 'llama'} PIN")
    model = stage.context.model(None, default="hybrid" if isinstance(target, Ik) else "attention")
    if isinstance(target, Engine):
        return target.start(Launch(model, context=context), port)
    if isinstance(target, Jev):
        return target.start_proxy(model, port=port, api_key=os.environ.get("JEV_API_KEY", ""))
    assert isinstance(target, Ik)
    return target.start(model, port=port)


def run(values: argparse.Namespace) -> int:
    port = free_port(_PORTS[values.subject] if values.port is None else values.port)  # before a long build, not after
    with closing((stage := stage_for(values)).context):
        endpoint = start(stage, values.subject, port)
        try:
            with suppress(KeyboardInterrupt):
                print(f"{values.subject} is listening on {endpoint.url}; Ctrl-C ends it", flush=True)
                while True:
                    time.sleep(1)
                    endpoint.raise_if_dead("service")
        finally:
            endpoint.remove()
    return HOLDS
