from ..serving import common_arguments, serve
from .engine import Engine
from .routes import Driver

options = common_arguments("Drive ik_llama.cpp's MTP C ABI over HTTP.", port=8154).parse_args()
serve(options.host, options.port, lambda: Driver(Engine(options.model, options.threads, options.gpu_layers)).routes())
