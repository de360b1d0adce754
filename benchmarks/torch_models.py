"""Run pretrained models through torch.compile with no fallback, and compare them with eager mode.

An error is the norm of the difference from the same weights in f32, over that of the f32 output.
For a language model it covers the logits of the prompt and of each generated token. The target is
at most 1.5 times eager PyTorch's error in the same 16-bit type.

Usage: python benchmarks/torch_models.py [--dtype f16|bf16] [--device gpu|cpu] [NAME ...]
"""

from __future__ import annotations

import argparse
import copy
import time
from typing import Any

import torch
import transformers as hf

import xeschedule.torch as xt

TEXT = "The three primary colours are red, yellow and blue, and mixing the first two gives"
TOKENS = 12
MODELS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "AutoModelForCausalLM",
    "distilbert/distilgpt2": "AutoModelForCausalLM",
    "distilbert/distilbert-base-uncased": "AutoModel",
    "sentence-transformers/all-MiniLM-L6-v2": "AutoModel",
    "google/vit-base-patch16-224": "AutoModelForImageClassification",
    "google-t5/t5-small": "T5EncoderModel",
    "openai/whisper-tiny": "WhisperModel",
}


def inputs_of(name: str) -> dict[str, torch.Tensor]:
    if "vit" in name:
        return {"pixel_values": torch.rand(1, 3, 224, 224) * 2 - 1}
    if "whisper" in name:
        return {"input_features": torch.rand(1, 80, 3000) * 2 - 1}
    texts = [TEXT] if "Causal" in MODELS[name] else [TEXT, TEXT[:30]]
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    return dict(tokenizer(texts, padding=len(texts) > 1, return_tensors="pt"))


def decoded(model: Any, tokens: torch.Tensor, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    """The logits that `generate` computes when it is made to choose these tokens."""

    def allowed(_: int, before: torch.Tensor) -> list[int]:
        return [int(tokens[len(before)])]

    settings = {"output_logits": True, "return_dict_in_generate": True, "do_sample": False}
    found = model.generate(
        **inputs, max_length=len(tokens), prefix_allowed_tokens_fn=allowed, **settings
    )
    return torch.cat(found.logits)


def generate(name: str, model: Any, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    snapshots = []

    def note(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        snapshots.append((xt.stats(), time.perf_counter()))
        return scores

    lengths = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
    (tokens,) = model.generate(**inputs, **lengths, do_sample=False, logits_processor=[note])
    (before, start), (after, end) = snapshots[-2:]
    weights = sum(each.nbytes for each in model.parameters())
    launches, blocks = after.launches - before.launches, model.config.num_hidden_layers
    print(f"  {hf.AutoTokenizer.from_pretrained(name).decode(tokens[-TOKENS:])!r}")
    print(
        f"  a token: {after.bytes_to_device - before.bytes_to_device} bytes uploaded beside "
        f"{weights / 1e6:.0f} MB of weights, {launches} launches in {blocks} blocks "
        f"({launches / blocks:.1f} each), {end - start:.2f} s (measured)"
    )
    return tokens


@torch.no_grad()
def compare(name: str, dtype: torch.dtype, device: str | None) -> float:
    print(name, flush=True)
    eager = getattr(hf, MODELS[name]).from_pretrained(name).to(dtype).eval()
    eager, inputs = eager.encoder if "whisper" in name else eager, inputs_of(name)
    ours, built = xt.to_device(copy.deepcopy(eager), device), xt.stats().kernels_built
    options = {"fallback": False, "device": device}
    ours.forward = torch.compile(ours.forward, backend="xeschedule", options=options)
    tokens = generate(name, ours, inputs) if "Causal" in MODELS[name] else None

    def output(model: Any) -> torch.Tensor:
        if tokens is not None:
            return decoded(model, tokens, inputs)
        given = {
            key: x.to(dtype).to(model.dtype) if x.is_floating_point() else x
            for key, x in inputs.items()
        }
        return model(**given)[0].float()

    exact = output(copy.deepcopy(eager).float())
    errors = [float((output(each) - exact).norm() / exact.norm()) for each in (ours, eager)]
    print(
        f"  error {errors[0]:.2e}, eager's {errors[1]:.2e}, ratio {errors[0] / errors[1]:.2f}; "
        f"{xt.stats().kernels_built - built} kernels built",
        flush=True,
    )
    return errors[0] / errors[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the models' names; default: all")
    parser.add_argument("--dtype", choices=("f16", "bf16"), default="bf16")
    parser.add_argument("--device", choices=("gpu", "cpu"))
    args = parser.parse_args()
    dtype, ratios = torch.float16 if args.dtype == "f16" else torch.bfloat16, []
    for name in MODELS:
        if any(part in name for part in args.names or [""]):
            torch.manual_seed(0)
            torch.compiler.reset()
            ratios.append(compare(name, dtype, args.device))
    return not max(ratios) <= 1.5


if __name__ == "__main__":
    raise SystemExit(main())
