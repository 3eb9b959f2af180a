"""The shapes that a family gets on a GPU."""

from pinproof.models.families.kernel_shapes import HEAD_SIZE, head_sizes, with_scannable_state, with_wide_heads
from pinproof.models.families.spec import all_specs


def test_only_latent_attention_and_a_single_key_head_keep_other_heads():
    left = [spec for spec in all_specs() if head_sizes(with_wide_heads(spec)) - {HEAD_SIZE, 2 * HEAD_SIZE}]

    assert {spec.name for spec in left if ".attention.kv_lora_rank" not in spec.metadata} == {"gemma3n"}


def test_each_state_is_one_that_the_scan_takes():
    for spec in map(with_scannable_state, all_specs()):
        assert spec.metadata.get(".ssm.state_size") in (None, 128 if ".ssm.group_count" in spec.metadata else 16)
