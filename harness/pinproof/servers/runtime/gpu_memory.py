"""How much of a GPU's memory a server holds, from NVIDIA's management library."""

from collections.abc import Collection


def held_by(pids: Collection[int]) -> int | None:
    """In bytes. None with no driver, or where it does not list these processes, as inside another container."""
    import pynvml

    try:
        pynvml.nvmlInit()
        try:
            devices = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
            running = [each for device in devices for each in pynvml.nvmlDeviceGetComputeRunningProcesses(device)]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return None
    return sum(each.usedGpuMemory or 0 for each in running if each.pid in pids) or None
