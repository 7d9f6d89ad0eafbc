# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["torch==1.13.1", "numpy<2", "regex", "six"]
#
# [tool.firstbad]
# package = "megatron-core"
# good = "v2.6"
# bad = "9aad9203"
# repo = "https://github.com/NVIDIA/Megatron-LM"
# python = "3.10"
# no-deps = true
# issue = "https://github.com/NVIDIA/Megatron-LM/issues/251"
# ///
"""Megatron-LM's linear layer calls view() on a non-contiguous input, before megatron-core's first release.

These commits were never published, and most have no packaging, so they run from the tree. By hand:
PYTHONPATH=path/to/Megatron-LM uv run megatron_view_contiguous_origin.py
"""

import os
import sys
from types import ModuleType

import torch
from megatron import global_vars, mpu


class Arguments:
    """Stands in for Megatron's global command line, whose parser wants a whole model described."""

    use_cpu_initialization = True
    params_dtype = torch.float32

    def __getattr__(self, name):
        return False  # Every other feature is off, whatever this commit calls it.


global_vars._GLOBAL_ARGS = Arguments()
# Some commits import this CUDA extension without using it. It is empty, so any use would fail.
sys.modules["fused_dense_cuda"] = ModuleType("fused_dense_cuda")

# A group of one process, which needs no network beyond loopback.
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
mpu.initialize_model_parallel(1, 1)

layer = mpu.ColumnParallelLinear(4, 4)
transposed = torch.randn(2, 3, 4, requires_grad=True).transpose(0, 1)
output, _ = layer(transposed)
gradient = torch.ones(output.shape)

output.backward(gradient)
