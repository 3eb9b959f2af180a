// A small /v1/systemone proxy, as a user might keep one. It decodes a state once, and rolls back after each question.
#include <arpa/inet.h>
#include <unistd.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "llama.h"

using json = nlohmann::ordered_json;
using std::string;
using std::vector;

struct Refusal { int status; string cause; };
static llama_context *context;
static const llama_vocab *vocab;

static vector<llama_token> tokens_of(const string &text, bool start) {
    vector<llama_token> tokens(text.size() + 2);
    tokens.resize(llama_tokenize(vocab, text.data(), text.size(), tokens.data(), tokens.size(), start, false));
    return tokens;
}

static void decode(vector<llama_token> tokens) {
    if (tokens.size() > llama_n_ctx(context) / 2) throw Refusal{413, "the prompt has more tokens than the context"};
    if (llama_decode(context, llama_batch_get_one(tokens.data(), tokens.size()))) throw Refusal{500, "decoding failed"};
}

static double p_yes(const string &question, llama_pos state_length) {
    decode(tokens_of("\n\nQuestion: " + question + "\nAnswer:", false));
    const float *logits = llama_get_logits_ith(context, -1);
    double odds = logits[tokens_of("1", false).back()] - logits[tokens_of("0", false).back()];
#ifndef NO_ROLLBACK
    llama_memory_seq_rm(llama_get_memory(context), 0, state_length, -1);
#endif
    if (!std::isfinite(odds)) throw Refusal{500, "the logits are not finite"};
    return 1 / (1 + std::exp(-odds));
}

static json answer(const json &request) {
    auto state = tokens_of("<evidence>\n" + request.at("state").dump() + "\n</evidence>", true);
    llama_memory_clear(llama_get_memory(context), true);
    decode(state);
    json answers = json::object();
    for (auto &[name, question] : request.at("questions").items()) {
        string type = question.at("type"), asked = question.value("instructions", json("")).dump();
        if (type == "noul") {
            answers[name] = {{"type", type}, {"noul", p_yes(asked, state.size())}};
            continue;
        }
        json shares = json::object();
        double total = 0;
        for (auto &[key, value] : question.at("criteria").items())
            total += double(shares[key] = p_yes(asked + " " + key + " " + value.dump(), state.size()));
        for (auto &share : shares) share = double(share) / total;
        auto best = std::max_element(shares.begin(), shares.end());
        answers[name] = {{"type", type}, {"probabilities", shares}, {"confidence", *best}};
        answers[name][type] = type == "choice" ? json(best.key()) : json(std::stod(best.key()));
        for (auto &[key, value] : question["criteria"].items())
            if (type == "score") answers[name]["legend"][key] = value;
    }
    return {{"model", "small"}, {"answers", answers}};
}

static void serve(int client) {
    string data;
    char buffer[65536];
    size_t body = string::npos, length = 0;
    for (ssize_t count; (body == string::npos || data.size() < body + length) && (count = read(client, buffer, sizeof buffer)) > 0;) {
        data.append(buffer, count);
        if (size_t end = data.find("\r\n\r\n"); end != string::npos) {
            const char *header = strcasestr(data.c_str(), "content-length:");
            body = end + 4, length = header ? atol(header + 15) : 0;
        }
    }
    int status = 200;
    json reply = {{"status", "ready"}};
    try {
        if (data.rfind("POST /v1/systemone", 0) == 0) reply = answer(json::parse(data.substr(body)));
    } catch (const Refusal &refusal) {
        status = refusal.status, reply = {{"detail", refusal.cause}};
    } catch (const std::exception &error) {
        status = 422, reply = {{"detail", "the request is not valid"}};
    }
    string text = reply.dump();
    text = "HTTP/1.1 " + std::to_string(status) + " -\r\nConnection: close\r\nContent-Length: " + std::to_string(text.size()) + "\r\n\r\n" + text;
    send(client, text.data(), text.size(), MSG_NOSIGNAL);
    close(client);
}

int main(int, char **arguments) {
    ggml_backend_load_all_from_path(arguments[3]);
    llama_model *model = llama_model_load_from_file(arguments[1], llama_model_default_params());
    auto options = llama_context_default_params();
    options.n_ctx = options.n_batch = 8192, options.n_threads = options.n_threads_batch = 1;
    if (!model || !(context = llama_init_from_model(model, options))) return 1;
    vocab = llama_model_get_vocab(model);
    sockaddr_in address{AF_INET, htons(atoi(arguments[2])), {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (sockaddr *)&address, sizeof address) || listen(listener, 64)) return 1;
    for (;;) serve(accept(listener, nullptr, nullptr));
}
