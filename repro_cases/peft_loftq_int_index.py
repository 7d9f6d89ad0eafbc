# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["peft", "torch==1.13.1", "numpy<2", "scipy"]
#
# [tool.firstbad]
# package = "peft"
# bad = "0.7.1"
# find = "both"
# python = "3.10"
# keep = ["torch"]
# match = "tensors used as indices must be long"
# issue = "https://github.com/huggingface/peft/pull/1320"
# ///
"""LoftQ initialisation indexes with int32, which torch 1.x refuses."""

import sys
from types import ModuleType
from unittest.mock import patch

import peft
import torch
from packaging.version import Version
from peft import LoftQConfig, LoraConfig, get_peft_model

if Version(peft.__version__) >= Version("0.11"):
    # These insist on bitsandbytes, even where they do not use it. It is empty, so any use would fail.
    from peft.utils import loftq_utils

    loftq_utils.is_bnb_available = lambda: True
    loftq_utils.is_bnb_4bit_available = lambda: False
    with_bitsandbytes = patch.dict(sys.modules, bitsandbytes=ModuleType("bitsandbytes"))
    loftq_utils.loftq_init = with_bitsandbytes(loftq_utils.loftq_init)

model = torch.nn.Sequential(torch.nn.Linear(64, 64))
# At 8 bits peft quantizes with its own code, on the CPU; 4 bits can go to bitsandbytes.
loftq = LoftQConfig(loftq_bits=8)
config = LoraConfig(target_modules=["0"], init_lora_weights="loftq", loftq_config=loftq)

get_peft_model(model, config)
