# /// script
# requires-python = ">=3.10,<3.13"
# dependencies = ["megatron-core", "torch==2.4.1", "numpy", "packaging", "setuptools"]
#
# [tool.firstbad]
# package = "megatron-core"
# bad = "0.2.0"
# find = "both"
# repo = "https://github.com/NVIDIA/Megatron-LM"
# python = "3.10"
# no-deps = true
# issue = "https://github.com/NVIDIA-NeMo/Speech/issues/7055"
# ///
"""The backward pass of a tensor-parallel linear layer calls view() on a non-contiguous input."""

import os
import sys

import torch
from megatron import core
from megatron.core import parallel_state
from megatron.core.tensor_parallel import ColumnParallelLinear

# A group of one process, which needs no network beyond loopback.
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
# Some commits insist on NCCL for groups that this layer never uses, and NCCL needs a GPU.
new_group = torch.distributed.new_group
torch.distributed.new_group = lambda ranks, **_: new_group(ranks)
parallel_state.initialize_model_parallel(1, 1)

settings = {"use_cpu_initialization": True}
if hasattr(core, "ModelParallelConfig"):  # Older releases take the settings as keywords.
    settings = {"config": core.ModelParallelConfig(**settings)}
layer = ColumnParallelLinear(4, 4, init_method=torch.nn.init.xavier_normal_, **settings)

transposed = torch.randn(2, 3, 4, requires_grad=True).transpose(0, 1)
output, _ = layer(transposed)
gradient = torch.ones(output.shape)

output.backward(gradient)
