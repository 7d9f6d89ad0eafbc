# /// script
# dependencies = ["torch"]
#
# [tool.firstbad]
# package = "torch"
# bad = "1.13.1"
# find = "both"
# python = "3.10"
# issue = "https://github.com/pytorch/pytorch/issues/88669"
# ///
"""MultiheadAttention without biases crashes on its fast path for inference."""

import torch

# The fast path wants self-attention, batch_first, eval mode and no gradients.
attention = torch.nn.MultiheadAttention(embed_dim=8, num_heads=2, bias=False, batch_first=True).eval()
x = torch.randn(1, 3, 8)

with torch.no_grad():
    attention(x, x, x)
