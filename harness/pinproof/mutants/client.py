"""Faults in the LLMOS client and its grammar. The first twelve are the original client's defects."""

from functools import partial

from pinproof.servers.faults.mutant import Edit, Mutant, edited

CPU, ISA, GRAMMAR, TRANSPORT = (f"llmos/{name}" for name in ("cpu.py", "isa.py", "isa.gbnf", "transport.py"))
_TRUSTS_THE_GRAMMAR = Edit(ISA, 'op is Op.RETURN and _is_empty(args.get("result"))', "False")


_client = partial(edited, "llama")
MUTANTS = [
    _client(
        "client-trigger-is-a-word",
        "grammar",
        {"trigger_switches_the_grammar_on": "never switched on"},
        Edit(CPU, '{"type": 2,', '{"type": 1,'),
    ),
    _client(
        "client-cache-n-from-top-level",
        "cache",
        {"cache_n_grows_with_the_trace": "no cache_n"},
        Edit(CPU, '"cache_n": cache_n,', '"cache_n": reply.get("cache_n"),'),
    ),
    _client(
        "grammar-bars-only-null",
        "grammar",
        {"no_derivable_return_is_empty": "RETURN is empty", "step_never_returns_an_empty_result": "empty|gave up"},
        Edit(GRAMMAR, "result ::= name |", "result ::= string |"),
    ),
    _client(
        "grammar-unbounded-whitespace",
        "grammar",
        {"whitespace_is_bounded": "unbounded"},
        Edit(GRAMMAR, r'ws ::= (" " | "\n" [ \t]{0,8})?', r"ws ::= [ \t\n]*"),
    ),
    _client(
        "client-retry-stays-lazy",
        "grammar",
        {"reply_without_an_instruction_is_retried_eagerly": "no eager retry"},
        Edit(CPU, "if correction is None:", "if True:"),
    ),
    _client(
        "client-trusts-the-grammar",
        "grammar",
        {"dropped_grammar_is_not_trusted": "RETURN is empty"},
        _TRUSTS_THE_GRAMMAR,
    ),
    _client(
        "client-missing-grammar-is-empty",
        "grammar",
        {"missing_grammar_file_is_refused": "accepted missing"},
        Edit(CPU, 'read_text(encoding="utf-8-sig")', 'read_text() if Path(self.grammar_path).exists() else ""'),
        Edit(CPU, "if not self._grammar_text.strip():", "if False:"),
    ),
    _client(
        "client-assumes-an-object",
        "fail_closed",
        {"broken_reply*[*-list]": "raised", "broken_reply*[*-null]": "raised", "any_json_without_content*": "raised"},
        Edit(TRANSPORT, "if not isinstance(reply, dict):", "if False:"),
    ),
    _client(
        "client-drops-the-error-body",
        "fail_closed",
        {"overflow_is_reported_with_its_counts": "lacks the server's message"},
        Edit(TRANSPORT, "_describe(error) if error", "http.client.responses[status] if error"),
    ),
    _client(
        "client-copies-four-meta-keys",
        "cache",
        {"meta_reaches_the_caller": "lacks cache_n"},
        Edit(CPU, "self.last_meta = dict(meta)", "self.last_meta = dict(list(meta.items())[:4])"),
    ),
    _client(
        "client-correction-comes-first",
        "cache",
        {"retry_keeps_the_cache": "shares only"},
        Edit(CPU, r'prompt += f"\nThat was refused: {correction}.\n{_CUE}"', 'prompt = f"{correction}. {prompt}"'),
    ),
    _client(
        "client-timeout-per-read",
        "fail_closed",
        {"broken_reply*[*-dripping_*]": "has not returned"},
        Edit(TRANSPORT, "worker.join(seconds)", "worker.join()"),
    ),
    _client(
        "client-trigger-is-any-brace",
        "grammar",
        {"brace_in_the_reasoning_does_no_harm": "crashed|step gave"},
        Edit(CPU, '"grammar_triggers": [_TRIGGER]', '"grammar_triggers": [{"type": 2, "value": "[{]"}]'),
    ),
    _client(
        "client-takes-falsy-for-empty",
        "grammar",
        {"falsy_results_are_results": "became", "falsy_results_are_derivable": "leaves it"},
        Edit(ISA, "return value in (None, [], {}) or", "return not value or"),
        Edit(GRAMMAR, 'number | "true" | "false" | "{" ws members', 'number | "true" | "{" ws members'),
    ),
    _client(
        "client-gives-up-with-an-empty-return",
        "grammar",
        {"any_model_yields_an_instruction": "RETURN is empty"},
        Edit(CPU, '"result": "SCHEMA VALIDATION FAILED"', '"result": ""'),
    ),
    _client(
        "client-always-caches",
        "cache",
        {"cache_prompt_false_is_passed_on": "were reused"},
        Edit(CPU, '"cache_prompt": self.cache_prompt', '"cache_prompt": True'),
    ),
    Mutant(
        "client-yields-on-a-device-error",
        "fail_closed",
        "llama",
        {"fail_closed/test_client.py::*": "not the terminating RETURN|has drifted"},
        (Edit(CPU, '{"op": "RETURN", "args": {"result": "CPU', '{"op": "YIELD", "args": {"result": "CPU'),),
    ),
    _client(
        "client-keeps-stale-meta",
        "fail_closed",
        {"broken_reply*[*-http_500]": "did not happen"},
        Edit(CPU, "self.last_meta = dict(meta)", "self.last_meta.update(meta)"),
    ),
    _client(
        "client-believes-a-cut-reply",
        "fail_closed",
        {"broken_reply*[*-cut_off_after_the_json]": "made up"},
        Edit(TRANSPORT, " or response.length:", ":"),
    ),
    _client(
        "client-warnings-are-lost",
        "fail_closed",
        {"*_is_warned_of": "did not warn|no warning"},
        Edit(CPU, "self.log(message)", "pass"),
    ),
]
