"""What all targets of a run share: the runtime, the device, the models and the running servers."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from pinproof.builds.pins import parse_pin
from pinproof.config.line import LaunchLine
from pinproof.config.spec import Spec
from pinproof.config.targets import LLAMA
from pinproof.errors import CannotVerify, Unsupported
from pinproof.models.model import Model
from pinproof.models.own import own_model
from pinproof.models.probes.named import probe
from pinproof.servers.clients import trial
from pinproof.servers.clients.endpoint import KEY_VARIABLES, Endpoint
from pinproof.servers.faults.mutant import Mutant
from pinproof.servers.relay import Relay, forward
from pinproof.servers.runtime import access, gpu
from pinproof.servers.runtime.instance import Attached, Command, Instance, StartFailed
from pinproof.servers.runtime.launcher import Launcher
from pinproof.servers.targets.pool import Pool
from pinproof.servers.targets.tolerance import Noise
from pinproof.system import platforms
from pinproof.system.cache import cache_root

OWN = "own"
_PROBE_MEMORY_BYTES = 12 << 30


def cpu_features_in(log: str) -> list[str]:
    """What a build says that it was compiled to use, such as AVX2."""
    line = re.search(r"(system[_ ]info).*", log)
    return sorted(set(re.findall(r"\b([A-Z][A-Z0-9_]+) = 1\b", line.group()))) if line else []


class Host:
    def __init__(self, spec: Spec, mutant: Mutant | None = None) -> None:
        """Raises at once for what is plainly wrong or missing, before any engine is downloaded or built."""
        if refusal := platforms.refusal():
            raise CannotVerify(refusal)
        self.spec, self.device = spec, spec.device
        self.mutant = mutant
        self.access = access.Access(spec.device)
        self.cpu_features: dict[str, list[str]] = {}  # by target
        self._devices_used: dict[str, None] = {}
        self.noises: dict[str, Noise] = {}  # by setup
        self.models_used: dict[tuple[str, str], Model] = {}  # the variants of a tiny model share its name
        self.unstarted: list[tuple[Command, Model, StartFailed]] = []  # in the running check
        if not all(pin.is_attached for pin in spec.pins.values()):
            self._claim_device()
        # A twin is the same on both sides of a diff, and has the shapes that OLD's loader asks for.
        old = spec.baseline.pins.get(LLAMA.name)
        self._shaper = parse_pin(old) if old else spec.pins.get(LLAMA.name)
        self._named: dict[str, Model | CannotVerify] = {}
        self.own_model = self.named_model(spec.model) if spec.model else None
        self.draft_model = self.named_model(spec.draft_model) if spec.draft_model else None

    def named_model(self, name: str) -> Model:
        """One that cannot be had is asked for only once, however many checks need it."""
        if name not in self._named:
            try:
                self._named[name] = own_model(name, self._shaper)
            except CannotVerify as error:
                advice = "\n[stand_ins] in pins.toml can name another model, or a probe" * bool(self.spec.deployed)
                self._named[name] = CannotVerify(f"{error}{advice}")
        if isinstance(found := self._named[name], CannotVerify):
            raise found.with_traceback(None)
        return found

    def model_of(self, line: LaunchLine) -> Model:
        """--model stands in for that of --server-args. With no model at all, a line's flags are tried on a probe."""
        if self.own_model and not (line.origin and line.model):
            return self.own_model
        return self.named_model(line.model) if line.model and line.model_is_here else probe("attention")

    @cached_property
    def launcher(self) -> Launcher:
        return Launcher(self.spec.runtime)

    @cached_property
    def pool(self) -> Pool:
        return Pool(capacity=0 if self.spec.fresh_servers else 10)

    def _claim_device(self) -> None:
        worker = os.environ.get("PYTEST_XDIST_WORKER", "").removeprefix("gw")
        self.access = access.claim(self.device, self._is_remote, int(worker) if worker else None)

    @property
    def _is_remote(self) -> bool:
        return bool(self.launcher.docker and self.launcher.docker.remote)

    @property
    def gpus(self) -> tuple[str, ...] | None:
        return self.access.gpus

    @property
    def gpu_facts(self) -> list[dict[str, str]]:
        return [*map(dict, self.access.facts)] or [{"name": name} for name in self._devices_used]

    def shared_folder(self, model: Model, *files: Path) -> Path | None:
        """That of the probes, if their server may share a container: one takes longer to start than a probe does."""
        folder = cache_root() / "models"
        shares = model.is_probe and all(path.is_relative_to(folder) for path in (model.path, *files))
        return folder if shares and not self.spec.fresh_servers else None

    def close(self) -> None:
        if "pool" in vars(self):
            self.pool.close()
        if "launcher" in vars(self):
            self.launcher.close()

    @property
    def model_under_test(self) -> Model | None:
        """The user's model, if the running check is on it."""
        on_own = trial.current().on_own_model
        return self.own_model if on_own or (on_own is None and self.spec.models != "probes") else None

    def model(self, name: str | None, default: str = "attention") -> Model:
        """None and "own" mean the model under test: the user's, or else the default probe."""
        if name in (None, OWN):
            return self.model_under_test or probe(default)
        if self.spec.models == OWN:
            raise Unsupported(f"needs the chosen weights of the {name} probe model, but --models own was given")
        return probe(name or default)

    def noise(self, setup: str, measure: Callable[[], Noise]) -> Noise:
        if setup not in self.noises:
            self.noises[setup] = measure()
        return self.noises[setup]

    def tolerance(self, setup: str) -> float:
        """OLD's where there is one, so that a build cannot buy itself room with its own noise."""
        return self.spec.baseline.tolerances.get(setup) or self.noises[setup].tolerance

    def threads(self, model: Model) -> int:
        """Probe models are too small to gain from a second thread."""
        workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
        return 1 if model.is_probe and model.name != "long" else max(1, min(len(os.sched_getaffinity(0)) // workers, 8))

    def environment(self, model: Model) -> dict[str, str]:
        threads = str(self.threads(model))
        # Without the last, an abort first runs gdb on the process, which takes seconds.
        return {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, "GGML_NO_BACKTRACE": "1"}

    @cached_property
    def compile_seconds(self) -> float:
        """What the driver may spend on kernels. A build that was compiled for this GPU leaves it none to compile."""
        device = self.device
        is_native = device.compiler and all(pin.is_compiled(device.name) for pin in self.spec.pins.values())
        return 0 if is_native else device.compile_seconds

    @property
    def uncached_compile_seconds(self) -> float:
        """What a server may spend on kernels that another has compiled already: a remote engine keeps none."""
        return self.compile_seconds if self._is_remote else 0

    def timeout(self, model: Model) -> float:
        return self.spec.request_timeout or (60 if model.is_probe else 600) + self.compile_seconds

    def _mutant_of(self, target: str) -> Mutant | None:
        return self.mutant if self.mutant and self.mutant.target == target else None

    def _as_started(self, target: str, command: Command, model: Model) -> Command:
        self.models_used[model.name, model.sha256] = model
        self.pool.make_room_for(model)
        # A runaway allocation must not take the runner down. What a user's model needs is not ours to guess.
        command = replace(command, memory_bytes=_PROBE_MEMORY_BYTES) if model.is_probe else command
        mutant = self._mutant_of(target)
        return mutant.relaunch(command) if mutant and mutant.relaunch else command

    def start_unready(self, target: str, command: Command, model: Model) -> Endpoint:
        """A server that may never be ready. The caller must remove it."""
        return self._endpoint(target, self.launcher.start(self._as_started(target, command, model)), command, model)

    def serve(self, target: str, command: Command, model: Model) -> Endpoint:
        started, began = self._as_started(target, command, model), time.monotonic()
        try:
            with trial.current().waiting_for_engine():
                instance = self.launcher.serve(started, target, max(self.timeout(model), 120))
        except StartFailed as failure:
            self.unstarted.append((command, model, failure))
            raise
        ready_seconds = time.monotonic() - began
        if not self.cpu_features.get(target):
            self.cpu_features[target] = cpu_features_in(instance.log())
        endpoint = self._endpoint(target, instance, command, model)
        endpoint.ready_seconds = ready_seconds
        return endpoint

    def _endpoint(self, target: str, instance: Instance, command: Command, model: Model) -> Endpoint:
        seconds = self.timeout(model)
        endpoint = Endpoint(target, instance, instance.url, model, command, seconds, keep_alive=self._is_remote)
        if (mutant := self._mutant_of(target)) and mutant.middleware:
            relay = Relay(mutant.behaviour(partial(forward, instance.url), instance.kill))
            endpoint.url = relay.url
            endpoint.on_remove.append(relay.close)
        return endpoint

    def require_device(self, endpoint: Endpoint) -> Endpoint:
        if endpoint.command and endpoint.command.offloads:
            try:
                endpoint.start_log = endpoint.instance.log()
                gpu.require_offload(
                    endpoint.start_log, endpoint.name, self.device, gpu.layers_asked(endpoint.command.argv)
                )
                self._devices_used |= dict.fromkeys(gpu.devices_in(endpoint.start_log))
            except BaseException:
                endpoint.remove()
                raise
        return endpoint

    def attach(self, target: str, url: str) -> Endpoint:
        key = os.environ.get(KEY_VARIABLES[target], "")
        return Endpoint(target, Attached(url), url, timeout=self.spec.request_timeout or 600, api_key=key.strip())
