# /// script
# dependencies = ["torch"]
#
# [tool.firstbad]
# package = "torch"
# bad = "2.1.0"
# find = "both"
# python = "3.10"
# issue = "https://github.com/pytorch/pytorch/issues/111251"
# ///
"""torch.equal says that a tensor holding NaN equals itself."""

import torch

x = torch.tensor([1.0, float("nan")])

assert not torch.equal(x, x), "a tensor holding NaN equals itself"
