# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["transformers", "torch==2.0.1"]
#
# [tool.firstbad]
# package = "transformers"
# bad = "4.28.1"
# find = "both"
# python = "3.10"
# issue = "https://github.com/intel/intel-extension-for-pytorch/issues/430"
# ///
"""A forward pass on the meta device fills the causal mask from a tensor that has no value."""

import torch
from transformers import OPTConfig, OPTForCausalLM

config = OPTConfig(vocab_size=16, hidden_size=8, ffn_dim=8, num_hidden_layers=1, num_attention_heads=2)
model = OPTForCausalLM(config).eval().to("meta")
tokens = torch.zeros(1, 4, dtype=torch.long, device="meta")

model(tokens)
