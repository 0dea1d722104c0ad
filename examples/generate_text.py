"""Continues a text with distilgpt2, one token at a time, through a single kernel that is built once.

    python examples/generate_text.py "Once upon a time"

It needs the `torch` extra and the package `transformers`, which downloads the model.

A language model looks back at the keys and values of all earlier tokens. A key-value cache keeps those, so that each
step computes only the new token's. The cache grows by one each time, so its length is a named size.
"""

import sys
import time
from typing import Any

import numpy as np
import torch
import transformers

import loopscope as ls
import loopscope.torch

MODEL, NEW_TOKENS = "distilbert/distilgpt2", 20


class Step(torch.nn.Module):
    """The model as a function of tensors. The cache is a list, with each layer's keys and then its values."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor, cache: list[torch.Tensor]) -> list[torch.Tensor]:
        layers = transformers.DynamicCache(zip(cache[::2], cache[1::2], strict=True))
        result = self.model(tokens, past_key_values=layers, use_cache=True)
        longer = [each for layer in result.past_key_values.layers for each in (layer.keys, layer.values)]
        return [result.logits[:, -1], *longer]


def empty_cache(config: Any, length: int = 0) -> list[np.ndarray]:
    shape = (1, config.n_head, length, config.n_embd // config.n_head)
    return [np.zeros(shape, "float32") for _ in range(2 * config.n_layer)]


def built(model: Any) -> ls.Kernel:
    cache = [torch.from_numpy(each) for each in empty_cache(model.config, 3)]
    sizes = {"tokens": {1: "new"}, "cache": [{2: "past"}] * len(cache)}
    outputs = loopscope.torch.load(Step(model), (torch.tensor([[1, 2]]), cache), dynamic_shapes=sizes)
    return ls.auto_schedule(outputs, sizes={"new": 1, "past": 32}).build()  # right for all sizes, and best for these


def generated(kernel: ls.Kernel, prompt: list[int], cache: list[np.ndarray], count: int) -> list[int]:
    """The first call takes the whole prompt and an empty cache. Each later one takes the token that came last."""
    tokens: list[int] = []
    for _ in range(count):
        scores, *cache = kernel(np.array([tokens[-1:] or prompt], "int64"), *cache)
        tokens.append(int(scores.argmax()))
    return tokens


def main(text: str) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    kernel, prompt = built(model), tokenizer(text)["input_ids"]
    start = time.perf_counter()
    ours = generated(kernel, prompt, empty_cache(model.config), NEW_TOKENS)
    print(f"{text}{tokenizer.decode(ours)}\n\n{NEW_TOKENS} tokens in {time.perf_counter() - start:.2f} s.")
    options = {"max_new_tokens": NEW_TOKENS, "do_sample": False, "eos_token_id": None}
    theirs = model.generate(torch.tensor([prompt]), **options)[0, len(prompt) :].tolist()
    if ours != theirs:
        sys.exit(f"transformers gives other tokens: {theirs}, against {ours}")
    print("transformers gives the same tokens.")


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]) or "The best way to learn how a computer works is to")
