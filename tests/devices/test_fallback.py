"""Reading from a server's log which operations ran on the CPU."""

import pytest

from pinproof.servers.targets import fallback


def graph(*nodes):
    rows = (
        f"node #{index:3} ({operation:>10}): {'blk.0 (view)':>20} (  16K) [{place:5}         ]: x (  16K) [  CPU ]"
        for index, (operation, place) in enumerate(nodes)
    )
    return "\n".join(["## SPLIT #0: CPU # 0 inputs", *rows, ""])


INPUT = [("GET_ROWS", "CPU"), ("SCALE", "CPU")]
WHOLE = graph(*INPUT, ("MUL_MAT", "CUDA0"), ("GET_ROWS", "CPU"), ("ADD", "CUDA0"))


@pytest.mark.parametrize(
    ("log", "operations"),
    [
        (WHOLE, []),
        (WHOLE + graph(*INPUT, ("MUL_MAT", "Vulka"), ("SSM_SCAN", "CPU"), ("ADD", "Vulka")), ["SSM_SCAN"]),
        (graph(*INPUT, ("MUL_MAT", "CPU")), ["MUL_MAT", "SCALE"]),
        ("model loaded", None),
    ],
    ids=["on-the-device", "in-a-later-graph", "all-on-the-cpu", "not-listed"],
)
def test_operations_on_the_cpu(log, operations):
    assert fallback.operations_on_the_cpu(log) == operations


@pytest.mark.parametrize(
    ("log", "is_suspect"),
    [
        ("graph splits = 2", False),
        ("graph splits = 10", True),
        ("graph splits = 2 (with bs=512), 6", True),
        ("graph: nodes = 70, splits = 2, input objects = 4", False),
        ("graph (pp bs=512, tg bs=1): nodes = 70 / 64, splits = 2 / 6, input objects = 4 / 4", True),
        ("graph reallocation: nodes = 70 (changed = 1), splits = 10, n_same = 3", True),
        ("", True),
    ],
)
def test_only_a_log_that_shows_one_graph_on_the_device_is_trusted(log, is_suspect):
    assert fallback.may_have_fallen_back(log) == is_suspect


@pytest.mark.parametrize(
    ("line", "is_lost"),
    [
        ("Flash Attention was auto, set to disabled", True),
        ("Flash Attention not supported, set to disabled", True),
        ("Flash Attention over K/V rows not supported, set to disabled", False),
        ("Flash Attention enabled", False),
    ],
)
def test_flash_attention_that_the_build_switches_off_is_noticed(line, is_lost):
    assert bool(fallback.lost_flash_attention(line)) == is_lost
