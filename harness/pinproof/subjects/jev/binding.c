#include <stdio.h>
#include "llama.h"

/* Positions are explicit, so a rollback that did not happen is an error and not a silent continuation. */
static int32_t decode_tokens(struct llama_context *context, const int32_t *tokens, int32_t count, int32_t position) {
#ifdef HAS_BATCH_EXT
    struct llama_batch_ext *batch = llama_batch_ext_init(context);
    int32_t status = 0;
    for (int32_t i = 0; i < count && status == 0; i++) {
        llama_pos at = position + i;
        int32_t index = llama_batch_ext_add_token(batch, 0, tokens[i]);
        if (index < 0 || !llama_batch_ext_set_pos(batch, index, &at) ||
            !llama_batch_ext_set_output_logits(batch, index, i == count - 1))
            status = -1;
    }
    if (status == 0) status = llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch);
    llama_batch_ext_free(batch);
#else
    struct llama_batch batch = llama_batch_init(count, 0, 1);
    batch.n_tokens = count;
    for (int32_t i = 0; i < count; i++) {
        batch.token[i] = tokens[i];
        batch.pos[i] = position + i;
        batch.n_seq_id[i] = 1;
        batch.seq_id[i][0] = 0;
        batch.logits[i] = i == count - 1;
    }
    int32_t status = llama_decode(context, batch);
    llama_batch_free(batch);
#endif
    return status;
}

/* Job j is sequence j + 1, from `position` on. Only the last token of each gives logits. */
static int32_t decode_jobs(struct llama_context *context, const int32_t *tokens, const int32_t *lengths, int32_t jobs,
                           int32_t position) {
    int32_t status = 0, count = 0;
#ifdef HAS_BATCH_EXT
    struct llama_batch_ext *batch = llama_batch_ext_init(context);
    for (int32_t job = 0; job < jobs; job++) {
        for (int32_t i = 0; i < lengths[job] && status == 0; i++) {
            llama_pos at = position + i;
            int32_t index = llama_batch_ext_add_token(batch, job + 1, tokens[count++]);
            if (index < 0 || !llama_batch_ext_set_pos(batch, index, &at) ||
                !llama_batch_ext_set_output_logits(batch, index, i == lengths[job] - 1))
                status = -1;
        }
    }
    if (status == 0) status = llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch);
    llama_batch_ext_free(batch);
#else
    struct llama_batch batch = llama_batch_init(llama_n_batch(context), 0, 1);
    for (int32_t job = 0; job < jobs; job++) {
        for (int32_t i = 0; i < lengths[job]; i++, count++) {
            batch.token[count] = tokens[count];
            batch.pos[count] = position + i;
            batch.n_seq_id[count] = 1;
            batch.seq_id[count][0] = job + 1;
            batch.logits[count] = i == lengths[job] - 1;
        }
    }
    batch.n_tokens = count;
    status = llama_decode(context, batch);
    llama_batch_free(batch);
#endif
    return status;
}

/* Sequences share a prefix only in one cache. Before that was an option, it was the only kind. */
static void share_one_cache(struct llama_context_params *options, uint32_t sequences) {
    options->n_seq_max = sequences;
#ifdef HAS_KV_UNIFIED
    options->kv_unified = true;
#endif
}

static void log_above_debug(enum ggml_log_level level, const char *text, void *unused) {
    if (level != GGML_LOG_LEVEL_DEBUG) fputs(text, stderr);
}

static void silence_debug_log(void) { llama_log_set(log_above_debug, NULL); }
