"""The model's estimate of the time for one decoded token on a B580, beside the bound of memory.

Nothing is built or run, and the weights are fake tensors, so Llama-3-8B needs no memory. The bound
is the time to read the weights of the matmuls and the KV cache once, at the full bandwidth.

Usage: python benchmarks/token_time.py [--cached TOKENS] [--table]
"""

from __future__ import annotations

import argparse
from typing import Any

import torch
import transformers as hf
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from xeschedule.driver.configure import choose_for_program
from xeschedule.insight.overview import kernel_table, usages_of
from xeschedule.kinds.registry import KINDS
from xeschedule.params.request import Request
from xeschedule.payloads.partition import partition
from xeschedule.payloads.torch.segments import split
from xeschedule.payloads.torch.table import decompositions
from xeschedule.targets import get_target

GROUP = 128
KEYS = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers")
KEYS += ("num_attention_heads", "num_key_value_heads")
MODELS = {
    "SmolLM2-135M, bf16": ((49152, 576, 1536, 30, 9, 3), False),
    "Llama-3-8B, 4-bit weights": ((128256, 4096, 14336, 32, 32, 8), True),
}


class FourBitLinear(torch.nn.Module):
    """Two weights along K in each byte, with a scale for each group."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("packed", torch.empty(outputs, inputs // 2, dtype=torch.uint8))
        self.register_buffer("scales", torch.empty(outputs, inputs // GROUP, 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        nibbles = torch.stack([self.packed & 15, self.packed >> 4], -1).to(x.dtype) - 8
        weight = nibbles.view(len(nibbles), -1, GROUP) * self.scales
        return torch.nn.functional.linear(x, weight.flatten(1))


def decode_step(sizes: tuple[int, ...], is_quantized: bool, cached: int) -> tuple[Any, int]:
    """The graph of one step, and the bytes that it must read."""
    config = hf.LlamaConfig(**dict(zip(KEYS, sizes, strict=True)))
    with torch.device("meta"):
        model = hf.LlamaForCausalLM(config)
        for name, each in list(model.named_modules()):
            if is_quantized and isinstance(each, torch.nn.Linear):
                model.set_submodule(name, FourBitLinear(each.in_features, each.out_features))
        model.bfloat16().eval()

    def step(weights: dict[str, Any], token: torch.Tensor, caches: list[Any]) -> Any:
        cache = hf.DynamicCache()
        for layer, (keys, values) in enumerate(caches):
            cache.update(keys, values, layer)
            cache.layers[layer].keys, cache.layers[layer].values = keys, values
        logits = torch.func.functional_call(model, weights, token, {"past_key_values": cache})[0]
        return logits, [(each.keys, each.values) for each in cache.layers]

    with FakeTensorMode(), torch.no_grad():
        named = [*model.named_parameters(), *model.named_buffers()]
        weights = {name: torch.empty(x.shape, dtype=x.dtype) for name, x in named}
        shape = (1, config.num_key_value_heads, cached, config.head_dim)
        caches = [[torch.empty(shape, dtype=torch.bfloat16) for _ in "kv"] for _ in range(sizes[3])]
        trace = make_fx(step, decomposition_table=decompositions())
        graph = trace(weights, torch.zeros(1, 1, dtype=torch.long), caches)
    read = [x for name, x in weights.items() if "embed_tokens" not in name]
    return graph, sum(x.nbytes for x in [*read, *(x for pair in caches for x in pair)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cached", type=int, default=1024)
    parser.add_argument("--table", action="store_true", help="list the kernels too")
    args, target = parser.parse_args(), get_target("b580")
    for name, (sizes, is_quantized) in MODELS.items():
        graph, least_bytes = decode_step(sizes, is_quantized, args.cached)
        graph.graph.eliminate_dead_code()
        segments: list[Any] = []
        assert not split(graph, segments.append)[1]
        (segment,) = segments
        program = partition(segment.read({})[0], KINDS)
        usages = usages_of(program, choose_for_program(program, target, Request()), target)
        print(
            f"{name}: {sum(each.seconds for each in usages) * 1e3:.2f} ms (estimated) in "
            f"{len(program.dispatches)} kernels; memory allows "
            f"{least_bytes / target.bandwidth_gbs / 1e6:.2f} ms"
        )
        if args.table:
            print(kernel_table(name, usages, target))


if __name__ == "__main__":
    main()
