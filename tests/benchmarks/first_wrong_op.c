/* Evaluates one batch on the CPU and on the first GPU, and names the first operations whose results differ.
 * Usage: first_wrong_op MODEL.gguf TOKENS. docs/devices.md says how to compile it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "llama.h"

enum { MOST_NODES = 8192, MOST_SHOWN = 3 };
static const double MOST_ERROR = 1e-3; /* squared, relative: twice what test-backend-ops allows a matrix product */

static struct { char name[GGML_MAX_NAME]; enum ggml_op op; float *values; int64_t count; bool used; } on_cpu[MOST_NODES];
static int nodes, wrong;

static void describe(const struct ggml_tensor *t) {
    printf(" %s[%ld,%ld,%ld,%ld]", ggml_type_name(t->type), (long)t->ne[0], (long)t->ne[1], (long)t->ne[2], (long)t->ne[3]);
}

static bool observe(struct ggml_tensor *t, bool ask, void *comparing) {
    if (ask) return t->type == GGML_TYPE_F32 && !t->view_src && ggml_is_contiguous(t) && nodes < MOST_NODES;
    int64_t count = ggml_nelements(t);
    float *values = malloc(count * sizeof(float));
    ggml_backend_tensor_get(t, values, 0, count * sizeof(float));
    if (!comparing) {
        on_cpu[nodes].op = t->op, on_cpu[nodes].values = values, on_cpu[nodes].count = count;
        strcpy(on_cpu[nodes++].name, t->name);
        return true;
    }
    for (int n = 0; n < nodes; n++) {
        if (on_cpu[n].used || on_cpu[n].op != t->op || on_cpu[n].count != count || strcmp(on_cpu[n].name, t->name)) continue;
        double error = 0, size = 1e-30;
        for (int64_t i = 0; i < count; i++) {
            error += pow(values[i] - on_cpu[n].values[i], 2), size += pow(on_cpu[n].values[i], 2);
        }
        if (!(error / size < MOST_ERROR) && wrong++ < MOST_SHOWN) {
            printf("%s: %s of", t->name, ggml_op_desc(t));
            for (int s = 0; s < GGML_MAX_SRC && t->src[s]; s++) describe(t->src[s]);
            printf(" has a relative squared error of %.2g\n", error / size);
        }
        on_cpu[n].used = true;
        break;
    }
    free(values);
    return true;
}

static void quiet(enum ggml_log_level level, const char *text, void *unused) {
    if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
}

static void evaluate(const char *path, int count, bool on_gpu) {
    ggml_backend_dev_t no_devices[] = {NULL};
    struct llama_model_params loading = llama_model_default_params();
    loading.n_gpu_layers = on_gpu ? 99 : 0, loading.devices = on_gpu ? NULL : no_devices;
    struct llama_model *model = llama_model_load_from_file(path, loading);
    struct llama_context_params options = llama_context_default_params();
    options.cb_eval = observe, options.cb_eval_user_data = on_gpu ? &wrong : NULL, options.n_threads_batch = 1;
    struct llama_context *context = model ? llama_init_from_model(model, options) : NULL;
    llama_token *tokens = malloc(count * sizeof(llama_token));
    for (int i = 0; i < count; i++) tokens[i] = 'a' + i * 7 % 26;
    if (!context || llama_decode(context, llama_batch_get_one(tokens, count))) exit(3);
    llama_free(context);
}

int main(int argc, char **argv) {
    if (argc != 3 || atoi(argv[2]) < 1) return fputs("usage: first_wrong_op MODEL.gguf TOKENS\n", stderr), 2;
    llama_log_set(quiet, NULL);
    ggml_backend_load_all();
    if (!llama_supports_gpu_offload()) return fputs("there is no GPU\n", stderr), 3;
    evaluate(argv[1], atoi(argv[2]), false);
    evaluate(argv[1], atoi(argv[2]), true);
    printf("%d of %d results differ\n", wrong, nodes);
    return wrong > 0;
}
