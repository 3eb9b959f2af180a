"""`hf:` and `twin:hf:`, through the hub's own client, on a hub of ours that answers as the real one does."""

import hashlib
import re
import socket
from urllib.parse import unquote

import pytest
from huggingface_hub import HfApi, constants, errors

from pinproof.errors import BadInput, CannotVerify
from pinproof.models.families.spec import spec_named
from pinproof.models.families.tiny import header_of
from pinproof.models.header import Header, Value
from pinproof.models.hub import chosen_among
from pinproof.models.hub_header import hub_header
from pinproof.models.own import own_model
from pinproof.servers.relay import Response, json_response
from pinproof.system.cache import cached, digest

WHOLE, COUNT = header_of(spec_named("llama")), {"split.count": Value.of(2)}
PARTS = {
    "Q4/x-Q4_K_M-00001-of-00002.gguf": Header(WHOLE.values | COUNT, WHOLE.tensors[:5]).encoded() + bytes(3 << 20),
    "Q4/x-Q4_K_M-00002-of-00002.gguf": Header(COUNT, WHOLE.tensors[5:]).encoded() + bytes(3 << 20),
}
FILES = PARTS | {"x-Q8_0.gguf": WHOLE.encoded(), "mmproj-x-Q8_0.gguf": b"GGUF", "README.md": b"x"}
FIRST, SECOND = PARTS


def refusal(status, code):
    return Response({"X-Error-Code": code}, b"", status)


@pytest.fixture
def point_at(monkeypatch, own_cache):
    def point(url):
        monkeypatch.setattr(constants, "ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        for module in ("constants", "file_download"):  # before 1.0, the second has a copy
            monkeypatch.setattr(f"huggingface_hub.{module}.HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("huggingface_hub.list_repo_files", HfApi(endpoint=url).list_repo_files)
        monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)  # between its retries

    return point


@pytest.fixture
def sent(serve, point_at):
    """The sizes of what the hub's storage has sent. `open/x` and `gated/x` hold FILES."""
    sizes = []

    def storage(request):
        data = FILES[unquote(request.path[1:])]
        asked = [int(number) for number in re.findall(r"\d+", request.headers.get("range", ""))]
        sizes.append(len(part := data[asked[0] : asked[1] + 1] if asked else data))
        return Response({}, part, 206 if asked else 200)

    def hub(request):
        if not re.match("(/api/models)?/(open|gated)/x(/|$)", request.path):
            return refusal(401, "RepoNotFound")
        if request.path.endswith("/x"):
            return json_response({"id": request.path.removeprefix("/api/models/")})
        if request.path.startswith("/api/"):
            files = FILES.items()
            return json_response(
                [{"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in files]
            )
        if request.path.startswith("/gated/"):
            return refusal(401, "GatedRepo")
        if (name := unquote(request.path.partition("/resolve/main/")[2])) not in FILES:
            return refusal(404, "EntryNotFound")
        facts = {"X-Linked-Etag": hashlib.sha256(FILES[name]).hexdigest(), "X-Linked-Size": str(len(FILES[name]))}
        return Response({"Location": f"{storage_url}/{name}", "X-Repo-Commit": "0" * 40, **facts}, b"", 302)

    storage_url = serve(storage)
    point_at(serve(hub))
    return sizes


@pytest.mark.usefixtures("sent")
@pytest.mark.parametrize("wanted", ["q4_k_m", FIRST, SECOND])
def test_every_part_is_downloaded_and_the_first_is_the_model(wanted):
    path = own_model(f"hf:open/x:{wanted}").path
    assert f"Q4/{path.name}" == FIRST
    assert {f"Q4/{part.name}": part.read_bytes() for part in path.parent.iterdir()} == PARTS


@pytest.mark.usefixtures("sent")
def test_cached_model_that_lacks_a_part_is_downloaded_again():
    def first_alone(folder):
        (folder / "Q4").mkdir()
        (folder / FIRST).write_bytes(PARTS[FIRST])
        return {"file": FIRST}

    cached(f"models/hf-{digest('open/x', FIRST)[:12]}", first_alone)
    assert len(list(own_model(f"hf:open/x:{FIRST}").path.parent.iterdir())) == 2


@pytest.mark.usefixtures("sent")
def test_projector_is_not_taken_for_a_model():
    assert own_model("hf:open/x:Q8_0").name == "x-Q8_0.gguf"


def test_header_of_a_split_model_comes_by_ranges_through_a_redirect(sent):
    header, name = hub_header("hf:open/x:Q4_K_M")
    assert (header.tensors, name) == (WHOLE.tensors, "x-Q4_K_M.gguf")
    assert len(sent) == 2 and max(sent) < 1.1 * (1 << 20)
    assert hub_header("hf:open/x:Q4_K_M")[0].tensors == WHOLE.tensors and len(sent) == 2


@pytest.mark.usefixtures("sent")
def test_header_that_is_cut_off_is_named(monkeypatch):
    monkeypatch.setitem(FILES, "x-Q8_0.gguf", WHOLE.encoded()[:3000])
    with pytest.raises(BadInput, match="cut off"):
        own_model("twin:hf:open/x:Q8_0")


@pytest.mark.usefixtures("sent")
@pytest.mark.parametrize("twin", ["", "twin:"])
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gated/x:Q8_0", "is gated: .* HF_TOKEN"),
        ("gated/x:x-Q8_0.gguf", "is gated: .* HF_TOKEN"),
        ("absent/x", "cannot find hf:absent/x"),
        ("open/x:absent.gguf", "cannot find hf:open/x:absent.gguf"),
        ("open/x:Q2_K", f"FILE one of {FIRST}, x-Q8_0.gguf$"),
    ],
)
def test_model_that_the_hub_does_not_give_is_bad_input(monkeypatch, twin, name, cause):
    monkeypatch.delattr(errors, "RemoteEntryNotFoundError", raising=False)  # as before huggingface-hub 1.0
    with pytest.raises(BadInput, match=cause):
        own_model(f"{twin}hf:{name}")


@pytest.mark.parametrize("twin", ["", "twin:"])
@pytest.mark.parametrize("wanted", ["Q4_K_M", "x.gguf"])
def test_hub_that_is_down_cannot_verify(point_at, twin, wanted):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        point_at(f"http://127.0.0.1:{reserved.getsockname()[1]}")
        with pytest.raises(CannotVerify, match=r"cannot (download|fetch the header of) hf:open/x.*refused"):
            own_model(f"{twin}hf:open/x:{wanted}")


@pytest.mark.parametrize(
    ("tag", "chosen"), [("", "m-Q4_K_M.gguf"), ("f16", "m-F16.gguf"), ("Q6_K", "m-Q6_K.gguf"), ("Q8_0", "m-Q8_0.gguf")]
)
def test_tag_chooses_as_llama_server_does(tag, chosen):
    names = ["mtp-m-Q8_0", "mmproj-F16", "m-BF16", "m-Q6_K_XL", "m-Q8_0", "m-F16", "m-Q6_K", "m-Q4_K_M"]

    assert chosen_among([f"{name}.gguf" for name in names], tag) == [chosen]
