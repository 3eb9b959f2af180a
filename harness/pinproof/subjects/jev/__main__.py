import os
from pathlib import Path

from ..serving import Routes, common_arguments, serve
from .engine import Engine
from .judge import Judge
from .routes import routes


def main() -> None:
    parser = common_arguments("Serve /v1/systemone from a GGUF.", port=8153)
    parser.add_argument("--name", default="jevos-v4", help="the model name to serve")
    parser.add_argument("--engine", default="llama.cpp", help="how /health names the build")
    parser.add_argument("--backends", default=".", help="the folder of ggml's backend plug-ins")
    parser.add_argument("--snapshot-mb", type=int, default=256, help="memory for states seen before")
    parser.add_argument("--device-timeout", type=float, default=900, help="seconds for a batch, or the proxy ends")
    parser.add_argument("--jobs", choices=["batched", "serial"], default="batched", help="in one batch, or by rollback")
    options = parser.parse_args()

    def load() -> Routes:
        engine = Engine(options.model, options.threads, options.gpu_layers, options.backends, options.device_timeout)
        judge = Judge(engine, options.snapshot_mb << 20, options.jobs == "batched")
        return routes(judge, options.name, Path(options.model), options.engine, os.environ.get("JEV_API_KEY", ""))

    serve(options.host, options.port, load)


main()
