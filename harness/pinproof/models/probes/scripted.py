"""A probe model that wants to write a chosen reply, such as an empty RETURN, so that only a grammar is in the way.

Its one attention head finds the marker token in the prompt. A token scores highest when it is in that script and
follows the current token there. Next come the other scripts' continuations, so a grammar that bars one empty result
is offered all the others. Last come the bytes that close a JSON value, so that a blocked model still ends soon.
"""

from itertools import pairwise

import numpy as np

from pinproof.models import vocabulary
from pinproof.models.probes.weights import FEED_FORWARD, Network
from pinproof.models.vocabulary import SCRIPT_TOKENS, SCRIPTS, token_id

_CONSTANT, _OFF_SCRIPT, _IS_MARKER, _IS_BOS, _STATES, _NAMES, _CHOSEN = 0, 1, 2, 3, 8, 96, 160
_CLOSERS = {'"': 8.0, "}": 7.0, "]": 6.0, ":": 5.0, "x": 4.0, "{": 3.0}


def scripted() -> Network:
    # With this base the last pair of channels never rotates, so the head finds the marker at any distance.
    network = Network("llama", layers=1, rope_base=1e12)
    width, head = network.width, network.head_size
    embeddings, output = np.zeros((2, vocabulary.SIZE, width))
    query, (key, value), mix = np.zeros((width, width)), np.zeros((2, head, width)), np.zeros((width, width))

    state = {text: _STATES + index for index, text in enumerate(SCRIPT_TOKENS)}
    embeddings[:, [_CONSTANT, _OFF_SCRIPT]] = 1
    output[:, _CONSTANT] = -30
    output[vocabulary.ALPHABET, _CONSTANT] = -np.arange(len(vocabulary.ALPHABET)) / 20
    for text, score in _CLOSERS.items():
        output[token_id(text), _CONSTANT] = score
    for rank, (text, channel) in enumerate(state.items()):
        embeddings[token_id(text), [_OFF_SCRIPT, channel]] = 0, 1
        output[token_id(text), _CONSTANT] = -22 - rank / 5  # no two tie
    output[token_id('{"op'), _OFF_SCRIPT] = 30  # where an eager grammar bars the lead-in, go on from here

    for index, (name, script) in enumerate(SCRIPTS.items()):
        embeddings[token_id(vocabulary.want(name)), [_IS_MARKER, _NAMES + index]] = 1
        if name == vocabulary.DEFAULT_SCRIPT:
            embeddings[vocabulary.BOS, [_IS_BOS, _NAMES + index]] = 1
        value[index, _NAMES + index] = 2 / np.sqrt(width)
        mix[_CHOSEN + index, index] = 1
        output[list(map(token_id, script)), _CHOSEN + index] = 20
        output[token_id(script[0]), _OFF_SCRIPT] = 40
        for before, after in pairwise(script):
            output[token_id(after), state[before]] = 40
    query[head - 2, _CONSTANT] = 1
    key[head - 2, [_IS_MARKER, _IS_BOS]] = 6, 3

    ones, silent = np.ones(width), np.zeros((FEED_FORWARD, width))
    tensors = {"token_embd": embeddings, "output": output * np.sqrt(3 / width), "output_norm": ones}
    block = {"attn_norm": ones, "attn_q": query, "attn_k": key, "attn_v": value, "attn_output": mix, "ffn_norm": ones}
    block |= {"ffn_gate": silent, "ffn_up": silent, "ffn_down": silent.T}
    tensors |= {f"blk.0.{name}": values for name, values in block.items()}
    network.tensors = {f"{name}.weight": np.ascontiguousarray(values, np.float32) for name, values in tensors.items()}
    return network
