"""Generated checks on real builds: the table against upstream's source, and differences between two builds."""

import re
import tarfile
from pathlib import Path

from pinproof.builds.sdists import download_sdist
from pinproof.builds.upstream import SHA256, VERSION
from pinproof.oracles.surface import surface
from support import PROCESS, load, pinproof


def test_table_has_all_of_upstreams_routes_fields_and_flags(tmp_path):
    wanted = re.compile(r".*/vendor/llama\.cpp/(tools/server/server[\w-]*\.cpp|common/arg\.cpp)")
    with tarfile.open(download_sdist(VERSION, tmp_path, SHA256)) as archive:
        files = {
            Path(each.name).name: archive.extractfile(each).read().decode()
            for each in archive
            if wanted.fullmatch(each.name)
        }
    methods = {"get": "GET", "post": "POST", "del": "DELETE", "ws": "GET"}
    routes = {
        f"{methods[verb]} {path}"
        for verb, path in re.findall(r'ctx_http\.(get|post|del|ws) *\("([^"]+)"', files["server.cpp"])
    }
    fields = set(re.findall(r'(?:new field_\w+|add_alias)\("([\w.]+)"', files["server-schema.cpp"]))
    options = re.findall(
        r"add_opt\(common_arg\(\s*(\{[^}]*\}(?:,\s*\{[^}]*\})?)(.*?)\n    \)(.*?);", files["arg.cpp"], re.S
    )
    of_the_server = (
        re.findall(r'"(-[\w.-]+)"', names)
        for names, body, traits in options
        if ("set_examples" not in traits or "_SERVER" in traits.partition("set_excludes")[0])
        and "_SERVER" not in traits.partition("set_excludes")[2]
        and "has been removed" not in body
    )
    flags = [names for names in of_the_server if names]

    assert len(routes) >= 55 and routes == set(surface().routes)
    assert len(fields) >= 75 and fields <= surface().field_names
    assert len(flags) > 230 and surface().lacks(flags) == []


def test_other_answer_is_shown_as_a_change_shrunk_and_reproduced(wrapped, build):
    said = pinproof("diff", 9222, wrapped("other-rope"), "-k", "attention.ngram-simple.1", *PROCESS, "--json=d.json")

    (changed,) = load("d.json")["changed"]
    assert "SAFE" in said and "1 change with" in said
    assert re.fullmatch(
        r".*\non attention\nstep \d+: ask POST /completions? [^+\n]*(\n.* differ too)?", changed["summary"]
    )
    script = Path(changed["artifacts"], "reproduce.sh").read_text()
    assert "curl" in script and script.count("\nsend ") == 1


def test_lost_reuse_is_a_regression_of_saved_reports_too(wrapped):
    words = ["-k", "hybrid.plain.1", *PROCESS]
    pinproof("check", "--llama", 9222, *words, "--json=old.json")
    pinproof("check", "--llama", wrapped("no-cache"), *words, "--json=new.json")

    assert "tokens of the cache, and reused" in pinproof("diff", "old.json", "new.json", status=1)
