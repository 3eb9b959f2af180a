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

static void log_above_debug(enum ggml_log_level level, const char *text, void *unused) {
    if (level != GGML_LOG_LEVEL_DEBUG) fputs(text, stderr);
}

static void silence_debug_log(void) { llama_log_set(log_above_debug, NULL); }
