# /// script
# requires-python = ">=3.10,<3.13"
# dependencies = ["auto-round", "torch==2.4.1"]
#
# [tool.firstbad]
# package = "auto-round"
# good = "0.6.0"
# bad = "572aad1db5a285405cf5cec96c8835527c4361db"
# find = "both"
# python = "3.10"
# proxy = true
# ///
"""The command line tunes with strict deterministic algorithms, where it used to ask only for warnings.

A proxy for auto_round_strides: strict mode changes the backward pass of attention on a GPU, and the
setting can be watched on a CPU. That it causes the reported crash is a suspicion, not a finding.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from auto_round.__main__ import run
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast, Qwen2Config, Qwen2ForCausalLM

# One token a letter. Later transformers rebuild a Qwen2's tokenizer as BPE, whatever was saved.
letters = "abcdefghijklmnopqrstuvwxyz"
vocabulary = Tokenizer(models.BPE({letter: number for number, letter in enumerate(letters)}, []))
heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
config = Qwen2Config(vocab_size=32, hidden_size=128, intermediate_size=128, num_hidden_layers=1, **heads)

strict = []
backward = torch.Tensor.backward


def watched_backward(*args, **kwargs):
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    strict.append(torch.are_deterministic_algorithms_enabled() and not warn_only)
    return backward(*args, **kwargs)


torch.Tensor.backward = watched_backward

with TemporaryDirectory() as folder:
    model, samples, output = (f"{folder}/{name}" for name in ("model", "samples.json", "output"))
    Qwen2ForCausalLM(config).to(torch.bfloat16).save_pretrained(model)
    PreTrainedTokenizerFast(tokenizer_object=vocabulary).save_pretrained(model)
    Path(samples).write_text(json.dumps([letters] * 2))

    sys.argv = ["auto-round", "--model", model, "--dataset", samples, "--output_dir", output]
    sys.argv += ["--iters", "2", "--nsamples", "2", "--seqlen", "16", "--batch_size", "2"]
    run()

assert strict, "tuning never called backward()"
assert not any(strict), "backward() ran under use_deterministic_algorithms(True, warn_only=False)"
