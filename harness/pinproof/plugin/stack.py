"""What a user's models and launch lines rule out."""

from functools import cache

from pinproof.errors import PinproofError
from pinproof.results import relevance
from pinproof.results.records import Stack
from pinproof.servers.targets.host import Host

_WINDOW_BY_DEFAULT = ("llama4", "gemma", "cohere2", "exaone", "smallthinker")  # their files need not say so
_PROJECTOR = "-mmu?|--mmproj.*|LLAMA_ARG_MMPROJ.*"


@cache
def stack_of(host: Host) -> Stack | None:
    spec, lines = host.spec, host.spec.lines
    # A router's models and flags are in its preset, and a probe that stands in says nothing of the model.
    has_flags = bool(lines) and not (spec.gaps or any(line.is_router or line.unread or line.absent for line in lines))
    named = [spec.model if spec.model and not line.origin else line.model_is_here and line.model for line in lines]
    named += [spec.model] if spec.model else []
    has_models = bool(named) and not spec.gaps and all(name and not name.startswith("probe:") for name in named)
    try:
        models = [host.named_model(name) for name in named if name and has_models]
    except PinproofError:  # the line's own checks say why
        models = []
    speculates = spec.draft_model or any(line.speculates for line in lines)
    drafts_by_a_model = spec.draft_model or any(
        line.names("-md|-hfd|(?i:.*(model.draft|draft.model))") for line in lines
    )
    is_plain = all(each.can_cut_back and not each.architecture.startswith(_WINDOW_BY_DEFAULT) for each in models)
    lacks = {
        relevance.STATE: models and is_plain and has_flags and not speculates,
        relevance.SPECULATION: has_flags and not speculates,
        relevance.VECTORS: has_flags and all(line.generates for line in lines),
        relevance.ROUTER: has_flags,
        relevance.IMAGES: has_flags and not any(line.names(_PROJECTOR) or "hf:" in line.model for line in lines),
        relevance.OTHER_TEMPLATES: (models or (spec.templates and not named))
        and not any(line.names("--chat-template|LLAMA_ARG_CHAT_TEMPLATE") for line in lines),
        relevance.TEXT: has_flags and not any(line.generates for line in lines),
    }
    architectures = [] if drafts_by_a_model else sorted({each.architecture for each in models})
    found = Stack(lacks=[trait for trait, is_lacking in lacks.items() if is_lacking], architectures=architectures)
    return found if found.lacks or found.architectures else None
