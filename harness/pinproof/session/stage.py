"""The targets of a plan, ready for checks to use."""

import os
from functools import cached_property
from pathlib import Path

from pinproof.errors import Unsupported
from pinproof.faults.mutants import mutant_named
from pinproof.files import user_path
from pinproof.models.own import own_model
from pinproof.session.options import Plan
from pinproof.targets.base import Target
from pinproof.targets.context import Context
from pinproof.targets.engine import Engine
from pinproof.targets.llmos import load_client
from pinproof.targets.subjects import Ik, Jev
from pinproof.traces.store import trace_files


class Stage:
    def __init__(self, plan: Plan) -> None:
        """Raises at once for what is plainly wrong or missing, before anything is downloaded or built."""
        self.plan, values = plan, plan.values
        starts_engines = any(pin.kind != "url" for pin in plan.pins.values())
        worker = os.environ.get("PYTEST_XDIST_WORKER", "").removeprefix("gw")
        self.context = context = Context(
            runtime=values.runtime,
            device=values.device,
            mutant=mutant_named(values.mutant) if values.mutant else None,
            share_servers=not values.fresh_servers,
            timeout=values.request_timeout,
        )
        if starts_engines:
            context.claim_device(int(worker) if worker else None)
        self.trace_files: list[Path] = trace_files(user_path(values.traces)) if values.traces else []
        if values.client:
            self.client_class  # noqa: B018 - a bad --client is bad input
        context.own_model = own_model(values.model) if values.model else None
        context.draft_model = own_model(values.draft_model) if values.draft_model else None
        self.targets: dict[str, Target] = {}
        pins = plan.pins
        engine = Engine("llama", pins["llama"], context) if "llama" in pins else None
        if engine:
            self.targets["llama"] = engine
        if "jev" in pins:
            self.targets["jev"] = Jev(pins["jev"], context)
        elif engine and engine.pin.kind not in ("url", "image"):
            self.targets["jev"] = Jev(engine.pin, context, engine)
        if "ik" in pins:
            self.targets["ik"] = (
                Ik(pins["ik"], context) if pins["ik"].kind == "crate" else Engine("ik", pins["ik"], context)
            )

    def proxy_on(self, engine: Engine) -> Jev:
        """Our proxy on this engine's own libllama."""
        jev = self.targets.get("jev")
        if not (isinstance(jev, Jev) and jev.engine is engine):
            raise Unsupported("our proxy does not run on this build")
        return jev

    @cached_property
    def client_class(self) -> type:
        return load_client(self.plan.values.client, self.context.mutant)
