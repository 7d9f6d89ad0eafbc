# /// script
# requires-python = ">=3.10,<3.13"
# dependencies = ["auto-round", "torch==2.4.1"]
#
# [tool.firstbad]
# package = "auto-round"
# good = "0.6.0"
# bad = "0.7.0"
# find = "both"
# python = "3.10"
# ///
"""Quantizing to fp8 calls an operation that torch does not implement in deterministic mode."""

import torch
from auto_round import AutoRound
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast, Qwen2Config, Qwen2ForCausalLM

heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
config = Qwen2Config(vocab_size=32, hidden_size=128, intermediate_size=128, num_hidden_layers=1, **heads)
model = Qwen2ForCausalLM(config).to(torch.bfloat16)
model.name_or_path = "."  # Some releases download the model's files unless this names a folder.
# AutoRound wants a tokenizer, though these samples are tokens already.
tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.WordLevel({"w": 0}, unk_token="w")))
samples = [torch.arange(16).unsqueeze(0)] * 2
tuning = {"dataset": samples, "iters": 2, "nsamples": 2, "seqlen": 16, "batch_size": 2}

before = model.model.layers[0].mlp.up_proj.weight.clone()
tuned, _ = AutoRound(model, tokenizer, data_type="fp8", bits=8, **tuning).quantize()
# Some releases skip every layer without a word, where torch has no set_submodule.
assert not torch.equal(tuned.model.layers[0].mlp.up_proj.weight, before), "nothing was quantized"
