# /// script
# requires-python = ">=3.10,<3.13"
# dependencies = ["torch==1.13.1", "numpy<2", "packaging", "regex", "six"]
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
from importlib.util import find_spec
from types import ModuleType

import torch


class Arguments:
    """Stands in for Megatron's global command line, whose parser wants a whole model described."""

    use_cpu_initialization = True
    params_dtype = torch.float32

    def __getattr__(self, name):
        return False  # Every other feature is off, whatever this commit calls it.


def layer_of_mpu():
    from megatron import global_vars, mpu

    global_vars._GLOBAL_ARGS = Arguments()
    # Some commits import this CUDA extension without using it. It is empty, so any use would fail.
    sys.modules["fused_dense_cuda"] = ModuleType("fused_dense_cuda")
    mpu.initialize_model_parallel(1, 1)
    return mpu.ColumnParallelLinear(4, 4)


def layer_of_core():
    """The same layer, where the releases have it."""
    from megatron.core import ModelParallelConfig, parallel_state, tensor_parallel

    parallel_state.initialize_model_parallel(1, 1)
    config = ModelParallelConfig(use_cpu_initialization=True)
    return tensor_parallel.ColumnParallelLinear(4, 4, init_method=torch.nn.init.xavier_normal_, config=config)


# A group of one process, which needs no network beyond loopback.
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)

layer = layer_of_mpu() if find_spec("megatron.mpu") else layer_of_core()
transposed = torch.randn(2, 3, 4, requires_grad=True).transpose(0, 1)
output, _ = layer(transposed)
gradient = torch.ones(output.shape)

output.backward(gradient)
