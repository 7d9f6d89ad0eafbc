# /// script
# requires-python = ">=3.10,<3.12"
# dependencies = ["intel-extension-for-pytorch", "torch", "transformers==4.31.0", "setuptools<81"]
#
# [tool.firstbad]
# package = "intel-extension-for-pytorch"
# bad = "2.1.0"
# find = "both"
# together = ["torch"]
# python = "3.10"
# match = "aten::_local_scalar_dense"
# issue = "https://github.com/intel/intel-extension-for-pytorch/issues/430"
# ///
"""The Intel extension fills its causal mask from a tensor that has no value on the meta device.

The report blames do_sample, but its model was on the meta device, and that alone is enough. The extension
imports only beside a torch of its own minor version, and uses pkg_resources, which later setuptools drops.
"""

import torch
from intel_extension_for_pytorch.transformers.models.reference.modules.attentions import _make_causal_mask

_make_causal_mask(torch.Size([1, 4]), torch.float32, torch.device("meta"))
