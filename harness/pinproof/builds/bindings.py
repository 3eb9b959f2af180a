"""Compiles a subject's cffi binding against one build's own headers. Struct layouts move between builds."""

import re
from pathlib import Path

from pinproof.builds.interpreter import subject_interpreter
from pinproof.builds.pin import Build
from pinproof.builds.toolchain import ToolFailed, compiler, run_tool
from pinproof.errors import BindingBroken, Unsupported
from pinproof.system.cache import cached, digest


def _of_this_glue(declarations: str, include: Path) -> str:
    """Without the calls that are marked optional and that an older crate lacks."""
    headers = "".join(path.read_text(encoding="utf-8") for path in include.glob("wrapper*.h"))
    return re.sub(r"/\* optional \*/ [^;(]*?(\w+)\([^;]*;", lambda call: call[0] * (call[1] in headers), declarations)


def compile_binding(subject: Path, build: Build) -> Path:
    """The folder of the module `_pinproof_<subject>`, from the subject's binding.cdef and binding.c."""
    if not (build.root and build.libllama and build.has_c_api):
        raise Unsupported(f"{build.pin} comes without llama.h and libllama, which the {subject.name} subject needs")
    declarations, helpers = (subject / "binding.cdef").read_text(), (subject / "binding.c").read_text()
    declarations = _of_this_glue(declarations, build.root / "include")
    include, library, module = build.root / "include", build.libllama, f"_pinproof_{subject.name}"

    def make(folder: Path) -> None:
        import cffi

        command = [*compiler("CC"), "-O1", "-fPIC", "-shared", "-Wno-deprecated-declarations"]
        builder = cffi.FFI()
        builder.cdef(declarations)
        builder.set_source(module, helpers, compiler_verbose=False)
        builder.emit_c_code(str(folder / "binding.c"))
        # C would only warn of a function that is gone or has other parameters, and then misbehave.
        command += ["-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types"]
        command += ["-Werror=int-conversion", f"-I{include}", f"-I{subject_interpreter().headers}"]
        if "llama_batch_ext_init" in (include / "llama.h").read_text():
            command.append("-DHAS_BATCH_EXT")
        if "kv_unified" in (include / "llama.h").read_text():
            command.append("-DHAS_KV_UNIFIED")
        libraries = [library, *library.parent.glob("libggml.so"), "-lm"]
        try:
            job = f"compiling the {subject.name} binding against {build.pin}"
            run_tool(job, [*command, "binding.c", *libraries, "-o", f"{module}.so"], folder)
        except ToolFailed as error:
            if any(cause in str(error) for cause in ("No space left", "cannot execute")) or "error" not in str(error):
                raise
            raise BindingBroken(f"the C API no longer compiles: {error}") from None

    key = digest(declarations, helpers, build.checksum, str(build.root), (include / "llama.h").read_text())
    return cached(f"bindings/{subject.name}-{key[:12]}", make).path
