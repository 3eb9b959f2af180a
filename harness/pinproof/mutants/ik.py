"""Faults in the crate's MTP glue, which is compiled again with each, and in our driver."""

from functools import partial

from pinproof.config.targets import IK
from pinproof.servers.faults.mutant import GLUE, GRAMMAR_GLUE, Edit, edited

ENGINE, GENERATE, ROUTES = (f"ik/{name}.py" for name in ("engine", "generate", "routes"))
_PARTED = r"token \d+ is|logprob of|stopped after|has drifted"


_ik = partial(edited, IK.name, cases="[ik*]")
_GENERATIONS = dict.fromkeys(("output_is_greedy", "prompt_longer*", "generation_fills*", "golden_mtp"), _PARTED)

MUTANTS = [
    _ik(
        "glue-emits-the-carry-twice",
        "mtp",
        _GENERATIONS | {"each_token_is_emitted_once": "step 1 emitted"},
        Edit(GLUE, "if (!from_carry) {", "if (true) {"),
        Edit(GENERATE, "options.n_max + 2", "options.n_max + 3"),
    ),
    _ik(
        "glue-keeps-a-rejected-draft",
        "mtp",
        {"output_is_greedy": _PARTED},
        Edit(
            GLUE,
            "verify_indices, draft);",
            "verify_indices, draft); if (ids.size() <= draft.size()) ids.back() = draft[ids.size() - 1];",
        ),
    ),
    _ik(
        "glue-takes-no-checkpoint",
        "mtp",
        dict.fromkeys(
            ("output_is_greedy", "draft_and_commit*", "drafts_under_a_grammar*"), f"{_PARTED}|crashed|HTTP 500|no draft"
        ),
        Edit(GLUE, "if (h->needs_ckpt) {", "if (false) {"),
    ),
    _ik(
        "glue-mishandles-its-options",
        "mtp",
        {"temperature_up_to_zero*": "temp is ignored", "defaults_and_p_min": "not taken as a value"},
        Edit(GLUE, "sparams.temp = temp;", "sparams.temp = 0;"),
        Edit(
            GLUE,
            "stage.type  = COMMON_SPECULATIVE_TYPE_MTP;",
            "stage.type = COMMON_SPECULATIVE_TYPE_MTP; if (!p_min) p_min = 2;",
        ),
    ),
    _ik(
        "glue-checks-no-arguments",
        "mtp",
        {
            "init_refuses_*": "gave a handle|crashed",
            "begin_returns_the_length": "mtp_begin returned",
            "step_refuses_null_arguments": "mtp_step returned",
            "small_buffer_is_an_error": "room for one token",
            "schema_errors_leave_no_grammar": "returned",
            "free_accepts_null": "crashed",
        },
        Edit(GLUE, "!model || !ctx_tgt || !cparams_tgt", "!ctx_tgt || !cparams_tgt"),
        Edit(
            GLUE,
            "if (llama_model_n_nextn_layer(mdl) <= 0) {",
            "if (llama_model_n_nextn_layer(mdl) <= 0) { return new ik_llama_rs_mtp();",
        ),
        Edit(GLUE, "return LLAMA_RS_STATUS_INVALID_ARGUMENT;", "return LLAMA_RS_STATUS_OK;"),
        Edit(GLUE, "*n_out >= cap", "false"),
        Edit(GLUE, "    if (!h) {\n        return;\n    }\n", ""),
    ),
    _ik(
        "glue-commits-at-a-wrong-position",
        "mtp",
        dict.fromkeys(("draft_and_commit*", "drafts_under_a_grammar*"), f"{_PARTED}|crashed|HTTP 500|no draft"),
        Edit(GLUE, "(int) n_draft, h->n_past + 1,", "(int) n_draft, h->n_past + 2,"),
    ),
    _ik(
        "glue-takes-one-chunk-only",
        "mtp",
        dict.fromkeys(("prompt_in_chunks*", "restored_prefix*"), "mtp_finalize_prompt returned|the drafts are"),
        Edit(GLUE, "if (!h || n_past == 0 ||", "if (!h || (size_t) last_output_index + 1 != n_past ||"),
    ),
    _ik(
        "glue-restores-no-companion",
        "mtp",
        {"restored_prefix*": "not the one that was set"},
        Edit(GLUE, "llama_state_seq_set_data(ctx_mtp, src, len, h->seq_id, /*flags=*/0)", "len"),
    ),
    _ik(
        "glue-never-advances-a-grammar",
        "grammar",
        {"applied_grammar*": "not enforced|grammar"},
        Edit(GRAMMAR_GLUE, "llama_grammar_accept_impl(*grammar, vocab, nullptr, token);", ""),
    ),
    _ik(
        "driver-ignores-the-end-token",
        "mtp",
        {"end_token_cuts_a_draft": "stopped after"},
        Edit(
            GENERATE,
            "        for token in step.tokens:\n",
            "        for token in step.tokens:\n            result.stop = result.stop.replace('eos', '')\n",
        ),
    ),
    _ik(
        "driver-decodes-at-a-wrong-position",
        "mtp",
        {"greedy_is_the_reference": _PARTED},
        Edit(GENERATE, "position += len(pending)", "position += len(pending) + 1"),
    ),
    _ik(
        "glue-converts-any-schema-to-any-json",
        "grammar",
        {"converted_schema_derives_only_valid_json": "breaks the schema"},
        Edit(
            GLUE,
            "json_schema_to_grammar(schema, force_gbnf)",
            'json_schema_to_grammar({{"type", schema.at("type")}}, force_gbnf)',
        ),
    ),
    _ik(
        "driver-samples-from-nan",
        "fail_closed",
        {"driver_refuses_to_generate_from_nan_logits": "got an answer|crashed"},
        Edit(ENGINE, "raise EngineError(_NOT_FINITE)", "return [(0, 0.0)]"),
    ),
    _ik(
        "driver-cuts-a-long-prompt",
        "fail_closed",
        {"driver_refuses_what_it_cannot_compute": "got an answer"},
        Edit(ROUTES, "_check_room(len(prompt), max_tokens, n_ctx)", "prompt = prompt[max_tokens - n_ctx :]"),
    ),
    _ik(
        "driver-falls-back-to-greedy",
        "fail_closed",
        {"driver_refuses_mtp_without_next_n": "got an answer"},
        Edit(ROUTES, 'raise HttpError(400, "this model has no NextN layer, so it cannot do MTP")', "mtp = None"),
    ),
]
