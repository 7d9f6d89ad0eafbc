# /// script
# requires-python = ">=3.10,<3.13"
# dependencies = ["auto-round", "torch==2.4.1"]
#
# [tool.firstbad]
# package = "auto-round"
# good = "0.6.0"
# bad = "572aad1db5a285405cf5cec96c8835527c4361db"
# python = "3.10"
# match = "strides\\(\\) called on an undefined Tensor"
# ///
"""Tuning from the command line crashes in backward() with "strides() called on an undefined Tensor".

The report gives a traceback and no command. Its frames match this bad end and this torch, so the script
takes the same path with a tiny random model. auto-round picks a GPU if there is one; on a CPU the crash
has not been seen.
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

with TemporaryDirectory() as folder:
    model, samples, output = (f"{folder}/{name}" for name in ("model", "samples.json", "output"))
    Qwen2ForCausalLM(config).to(torch.bfloat16).save_pretrained(model)
    PreTrainedTokenizerFast(tokenizer_object=vocabulary).save_pretrained(model)
    Path(samples).write_text(json.dumps([letters] * 2))

    sys.argv = ["auto-round", "--model", model, "--dataset", samples, "--output_dir", output]
    sys.argv += ["--iters", "2", "--nsamples", "2", "--seqlen", "16", "--batch_size", "2"]
    run()
