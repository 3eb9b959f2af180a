"""What all targets of a run share."""

import os
from dataclasses import dataclass, field
from functools import cached_property, partial

from pinproof.clients.endpoint import KEY_VARIABLES, Endpoint
from pinproof.clients.journal import journal
from pinproof.errors import Unsupported
from pinproof.faults.mutant import Mutant
from pinproof.models.probes import Model, probe
from pinproof.relay import Relay, forward
from pinproof.runtime import gpu
from pinproof.runtime.instance import Attached, Command
from pinproof.runtime.launcher import Launcher
from pinproof.targets.pool import Pool


@dataclass
class Context:
    runtime: str = "auto"
    device: str = "cpu"
    gpus: tuple[str, ...] | None = None
    gpu_facts: list[dict[str, str]] = field(default_factory=list)
    own_model: Model | None = None
    draft_model: Model | None = None
    mutant: Mutant | None = None
    share_servers: bool = True
    timeout: float | None = None
    measured_tolerance: float | None = None
    models_used: dict[str, Model] = field(default_factory=dict)

    @cached_property
    def launcher(self) -> Launcher:
        return Launcher(self.runtime)

    @cached_property
    def pool(self) -> Pool:
        # A user's model may fill most of the memory.
        small = self.own_model is None or self.own_model.path.stat().st_size < 1 << 30
        return Pool(capacity=0 if not self.share_servers else 10 if small else 1)

    def claim_device(self, worker: int | None = None) -> None:
        """Fail now if the runtime or the GPU is missing."""
        remote = self.launcher.docker and self.launcher.docker.remote
        if self.device == "cuda":
            self.gpu_facts = [] if remote else gpu.describe_gpus()
            self.gpus = gpu.assign(self.gpu_facts, worker)

    def close(self) -> None:
        if "pool" in vars(self):
            self.pool.close()

    def model(self, name: str | None, default: str = "attention") -> Model:
        """None and "own" mean the model under test: the user's, or else the default probe."""
        if self.own_model and name not in (None, "own"):
            raise Unsupported(f"needs the chosen weights of the {name} probe model, but --model was given")
        return self.own_model or probe(name or default)

    def threads(self, model: Model) -> int:
        """Probe models are too small to gain from a second thread."""
        workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
        return 1 if model.is_probe and model.name != "long" else max(1, min(len(os.sched_getaffinity(0)) // workers, 8))

    def environment(self, model: Model) -> dict[str, str]:
        threads = str(self.threads(model))
        # Without the last, an abort first runs gdb on the process, which takes seconds.
        return {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, "GGML_NO_BACKTRACE": "1"}

    def serve(self, target: str, command: Command, model: Model) -> Endpoint:
        self.models_used[model.name] = model
        seconds = self.timeout or (60 if model.is_probe else 600)
        with journal.waiting_for_engine():
            instance = self.launcher.serve(command, target, max(seconds, 120))
        remote = bool(self.launcher.docker and self.launcher.docker.remote)
        endpoint = Endpoint(target, instance, instance.url, model, command, seconds, keep_alive=remote)
        if self.mutant and self.mutant.middleware and self.mutant.target == target:
            middleware, upstream = self.mutant.middleware(), partial(forward, instance.url)
            relay = Relay(lambda request: middleware(request, upstream))
            endpoint.url = relay.url
            endpoint.on_remove.append(relay.close)
        return endpoint

    def require_device(self, endpoint: Endpoint) -> Endpoint:
        if self.device == "cuda" and endpoint.command and endpoint.command.gpus is not None:
            try:
                gpu.require_offload(endpoint.instance.log(), endpoint.name)
            except BaseException:
                endpoint.remove()
                raise
        return endpoint

    def attach(self, target: str, url: str) -> Endpoint:
        key = os.environ.get(KEY_VARIABLES[target], "")
        return Endpoint(target, Attached(url), url, timeout=self.timeout or 600, api_key=key.strip())
