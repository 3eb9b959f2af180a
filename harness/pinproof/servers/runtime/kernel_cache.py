"""Where a driver keeps the shaders and kernels that it has compiled. Without it each server compiles them anew."""

import os

from pinproof.errors import CannotVerify
from pinproof.servers.runtime.instance import DeviceFiles

_VARIABLES = ("CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH")
_LARGE = {"CUDA_CACHE_MAXSIZE": str(4 << 30), "__GL_SHADER_DISK_CACHE_SKIP_CLEANUP": "1"}


def prepared(files: DeviceFiles, user: int) -> tuple[str, dict[str, str]]:
    """A folder that this user can write, and the variables that name it. Drivers keep their files to one user."""
    if not files.kernel_cache:
        return "", {}
    folder = files.kernel_cache / str(user)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if folder.stat().st_uid != user:
            os.chown(folder, user, -1)
    except OSError as error:
        raise CannotVerify(f"cannot use the kernel cache {folder}: {error.strerror}") from None
    return str(folder), {**dict.fromkeys(_VARIABLES, str(folder)), **_LARGE}
