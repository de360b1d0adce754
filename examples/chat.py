"""Chat with a language model that runs in xeschedule's kernels. An empty line ends it.

Usage: python examples/chat.py [MODEL]
"""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

import xeschedule.torch

name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer = AutoTokenizer.from_pretrained(name)
model = xeschedule.torch.to_device(AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16))
model.forward = torch.compile(model.forward, backend="xeschedule")

streamer = TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
messages = []
while print("> ", end="", flush=True) or (line := sys.stdin.readline().strip()):
    messages.append({"role": "user", "content": line})
    prompt = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    tokens = model.generate(**prompt, max_new_tokens=200, streamer=streamer)
    answer = tokenizer.decode(tokens[0, prompt["input_ids"].shape[1] :], skip_special_tokens=True)
    messages.append({"role": "assistant", "content": answer})
