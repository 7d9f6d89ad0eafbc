# /// script
# dependencies = ["torch"]
#
# [tool.firstbad]
# package = "torch"
# bad = "2.4.1"
# find = "both"
# python = "3.10"
# issue = "https://github.com/pytorch/pytorch/issues/74540"
# ///
"""Adding transposed quantized tensors needs empty_strided, which quantized tensors lack."""

import torch

# A contiguous tensor does not get as far as empty_strided, and fails another way.
x = torch.quantize_per_tensor(torch.rand(2, 3), scale=0.1, zero_point=0, dtype=torch.quint8).t()

total = x + x
