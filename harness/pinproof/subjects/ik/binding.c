#include <math.h>
#include <stdlib.h>
#include "llama.h"
#include "wrapper_common.h"
#include "wrapper_grammar.h"

static int32_t decode_tokens(struct llama_context *context, const int32_t *tokens, int32_t count, int32_t position) {
    return llama_decode(context, llama_batch_get_one((llama_token *)tokens, count, position, 0));
}

/* Whether the logits of the last batch's first `rows` positions are all finite. */
static bool all_finite(struct llama_context *context, int32_t vocabulary, int32_t rows) {
    for (int32_t row = 0; row < rows; row++) {
        const float *logits = llama_get_logits_ith(context, row);
        for (int32_t token = 0; token < vocabulary; token++)
            if (!logits || !isfinite(logits[token])) return false;
    }
    return true;
}

/* The likeliest tokens at the last position, best first. False when a logit is not finite. */
static bool best_tokens(struct llama_context *context, int32_t vocabulary, int32_t count, int32_t *tokens,
                        double *logprobs) {
    const float *logits = llama_get_logits_ith(context, -1);
    if (!logits) return false;
    for (int32_t rank = 0; rank < count; rank++) logprobs[rank] = -INFINITY;
    for (int32_t token = 0; token < vocabulary; token++) {
        if (!isfinite(logits[token])) return false;
        for (int32_t rank = count - 1; rank >= 0 && logits[token] > logprobs[rank]; rank--) {
            if (rank + 1 < count) tokens[rank + 1] = tokens[rank], logprobs[rank + 1] = logprobs[rank];
            tokens[rank] = token, logprobs[rank] = logits[token];
        }
    }
    double best = logprobs[0], total = 0;
    for (int32_t token = 0; token < vocabulary; token++) total += exp(logits[token] - best);
    for (int32_t rank = 0; rank < count; rank++) logprobs[rank] -= best + log(total);
    return true;
}

/* With logits at every position, as the glue needs for warming up and for verifying. The caller frees it. */
static struct llama_batch batch_of(const int32_t *tokens, int32_t count, int32_t position) {
    struct llama_batch batch = llama_batch_init(count, 0, 1);
    for (batch.n_tokens = 0; batch.n_tokens < count; batch.n_tokens++) {
        int32_t i = batch.n_tokens;
        batch.token[i] = tokens[i], batch.pos[i] = position + i, batch.logits[i] = 1;
        batch.n_seq_id[i] = 1, batch.seq_id[i][0] = 0;
    }
    return batch;
}

/* Sets the logit of each token that the grammar forbids to minus infinity. */
static void constrain(struct llama_grammar *grammar, const struct llama_model *model, float *logits) {
    size_t size = llama_n_vocab(model);
    llama_token_data *data = malloc(size * sizeof *data);
    for (size_t i = 0; i < size; i++) data[i] = (llama_token_data){.id = i, .logit = logits[i]};
    llama_token_data_array candidates = {.data = data, .size = size};
    ik_llama_rs_grammar_apply(grammar, llama_model_get_vocab(model), &candidates);
    for (size_t i = 0; i < size; i++) logits[data[i].id] = data[i].logit;
    free(data);
}
