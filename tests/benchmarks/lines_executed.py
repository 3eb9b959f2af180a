"""The share of llama.cpp's lines, outside ggml and mtmd, that a default `check` executes.

    python tests/benchmarks/lines_executed.py TREE [options of `pinproof check`]

It needs clang, its profile runtime and llvm-cov. Servers end by SIGKILL, so the counters are mapped to files.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

FLAGS = "-fprofile-instr-generate -fcoverage-mapping -mllvm -runtime-counter-relocation"
AREAS = ("tools/server", "common/jinja", "common", "src/models", "src")
LARGEST_GAPS = 40


def main(tree, *options):
    with tempfile.TemporaryDirectory() as folder:
        # ggml is left as it is, since counting in its inner loops would make every request slow.
        Path(folder, "flags.cmake").write_text(
            "function(count_lines)\n  foreach(name llama llama-common server-context llama-server-impl llama-server)\n"
            f'    if(TARGET ${{name}})\n      target_compile_options(${{name}} PRIVATE "SHELL:{FLAGS}")\n'
            "      target_link_options(${name} PUBLIC -fprofile-instr-generate)\n    endif()\n  endforeach()\n"
            "endfunction()\ncmake_language(DEFER CALL count_lines)\n"
        )
        hook = Path(tempfile.gettempdir(), "pinproof-coverage.cmake")  # a fixed name, so that the build is kept
        hook.write_text(Path(folder, "flags.cmake").read_text())
        os.environ |= {"CC": "clang", "CXX": "clang++", "LLVM_PROFILE_FILE": f"{folder}/%c%4m.profraw"}
        os.environ["PINPROOF_CMAKE_ARGS"] = (
            f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={hook} '-DCMAKE_CXX_FLAGS_RELEASE=-O1 -DNDEBUG'"
        )
        pin = f"src:{Path(tree).resolve()}"
        subprocess.run([sys.executable, "-m", "pinproof", "check", "--llama", pin, "--runtime=process", *options])

        from pinproof.builds.pins import parse_pin

        programs = parse_pin(pin).install().server.parent
        objects = [each for each in programs.glob("*llama*") if not each.is_symlink()]
        subprocess.run(["llvm-profdata", "merge", "-o", f"{folder}/all", *Path(folder).glob("*.profraw")], check=True)
        command = ["llvm-cov", "export", "-format=lcov", f"-instr-profile={folder}/all", objects[0]]
        exported = subprocess.check_output([*command, *(f"-object={each}" for each in objects[1:])], text=True)
    lines, executed, gaps = Counter(), Counter(), Counter()
    # Line by line, since llvm-cov's summary counts the lines of a lambda twice.
    for name, record in re.findall(r"^SF:(.*?)\n(.*?)^end_of_record", exported, re.M | re.S):
        counts = re.findall(r"^DA:\d+,(\d+)", record, re.M)
        missed = counts.count("0")
        area = next((each for each in AREAS if f"/{each}/" in name), None)
        if area and not any(f"/{each}/" in name for each in ("ggml", "mtmd", "vendor")):
            lines.update(dict.fromkeys((area, "all"), len(counts)))
            executed.update(dict.fromkeys((area, "all"), len(counts) - missed))
            gaps[area + "/" + name.rpartition(f"/{area}/")[2]] = missed
    for name, count in gaps.most_common(LARGEST_GAPS):
        print(f"{count:6} lines are not executed in {name}")
    for area in (*AREAS, "all"):
        print(f"{area:14} {lines[area]:7} lines, {executed[area] / lines[area]:.1%} executed")


if __name__ == "__main__":
    main(*sys.argv[1:])
