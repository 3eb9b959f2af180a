"""Shards and xdist workers."""

from support import PROCESS, outcomes, pinproof

OPTIONS = ["--llama", 9222, *PROCESS, "-k", "test_golden or broken_grammar_is_not"]


def test_workers_and_shards_give_the_result_of_one_run():
    pinproof("check", *OPTIONS, "--json", "whole.json")
    pinproof("check", *OPTIONS, "-n", 2, "--json", "workers.json")
    for index in (1, 2):
        pinproof("check", *OPTIONS, "--shard", f"{index}/2", "--json", f"{index}.json")

    pinproof("merge", "1.json", "2.json", "--json", "merged.json")

    assert outcomes("whole.json") == outcomes("workers.json") == outcomes("merged.json")
    assert "shard 2/2 is missing" in pinproof("merge", "1.json", status=3)


def test_benchmarks_measure_alone_and_refuse_beside_workers():
    options = ["check", "--llama", 9222, *PROCESS, "--only", "bench", "-k", "warm_step and 128"]

    assert "ratio" in pinproof(*options)
    assert "drop -n" in pinproof(*options, "-n", 2, status=3)
