"""Small random models of the families that benchmarks/torch_models.py runs at full size."""

import torch
import transformers as hf

WIDTH, HEADS, WORDS = 64, 2, 97


def tokens(*shape):
    return torch.randint(3, WORDS, shape, generator=torch.Generator().manual_seed(1))


def padded_batch():
    mask = torch.ones(2, 9, dtype=torch.long)
    mask[1, 6:] = 0
    return {"input_ids": tokens(2, 9), "attention_mask": mask}


def llama(layers=2):
    sizes = {"hidden_size": 128, "intermediate_size": 192, "num_hidden_layers": layers}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = hf.LlamaConfig(vocab_size=WORDS, initializer_range=0.1, **sizes, **heads)
    return hf.LlamaForCausalLM(config), {"input_ids": tokens(1, 9)}


def gpt2():
    sizes = {"n_embd": WIDTH, "n_head": HEADS, "n_layer": 1, "n_positions": 64}
    config = hf.GPT2Config(vocab_size=WORDS, bos_token_id=1, eos_token_id=2, **sizes)
    return hf.GPT2LMHeadModel(config), {"input_ids": tokens(1, 9)}


def distilbert():
    sizes = {"dim": WIDTH, "hidden_dim": 128, "n_heads": HEADS, "n_layers": 1}
    return hf.DistilBertModel(hf.DistilBertConfig(vocab_size=WORDS, **sizes)), padded_batch()


ENCODER = {
    "hidden_size": WIDTH,
    "intermediate_size": 128,
    "num_attention_heads": HEADS,
    "num_hidden_layers": 1,
}


def bert():
    return hf.BertModel(hf.BertConfig(vocab_size=WORDS, **ENCODER)), padded_batch()


def vit():
    model = hf.ViTForImageClassification(hf.ViTConfig(image_size=16, patch_size=4, **ENCODER))
    return model, {"pixel_values": torch.randn(1, 3, 16, 16)}


def t5():
    sizes = {"d_model": WIDTH, "d_kv": 32, "d_ff": 128, "num_layers": 1, "num_heads": HEADS}
    return hf.T5EncoderModel(hf.T5Config(vocab_size=WORDS, **sizes)), padded_batch()


def whisper():
    sizes = {"d_model": WIDTH, "encoder_ffn_dim": 128, "num_mel_bins": 16}
    config = hf.WhisperConfig(
        encoder_layers=1, encoder_attention_heads=HEADS, max_source_positions=12, **sizes
    )
    model = hf.models.whisper.modeling_whisper.WhisperEncoder(config)
    return model, {"input_features": torch.randn(1, 16, 24)}


FAMILIES = [llama, gpt2, distilbert, bert, vit, t5, whisper]
