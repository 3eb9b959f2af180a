"""A check on a device passes only if its operations ran there."""

import pytest

from support import load, pinproof


@pytest.mark.nightly  # it compiles shaders that the lavapipe lane has no use for
def test_pass_with_an_operation_on_the_cpu_is_unsupported():
    chosen = "test_logprobs_are_golden and llama-mamba] or test_cache_prompt_false_reuses_nothing and attention"

    pinproof("check", "--llama", 9222, "--device", "lavapipe", "-k", chosen, "--json", "report.json", status=3)

    found = {
        each["promise"]: (each["outcome"], each["evidence"].get("fell_back")) for each in load("report.json")["checks"]
    }
    assert found == {"architectures": ("unsupported", ["SSM_SCAN"]), "cache": ("passed", None)}
