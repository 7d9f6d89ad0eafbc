# /// script
# dependencies = ["peft", "torch==2.0.1"]
#
# [tool.firstbad]
# package = "peft"
# good = "0.6.0"
# bad = "0.7.1"
# python = "3.10"
# compare = true
# issue = "https://github.com/huggingface/peft/issues/1155"
# ///
"""Two LoRA adapters, combined with the same weights, give another model than before."""

import peft
import torch

torch.manual_seed(0)
method = peft.LoraConfig(r=2, lora_alpha=4, target_modules=["0"])
model = peft.get_peft_model(torch.nn.Sequential(torch.nn.Linear(4, 2)), method, adapter_name="one")
model.add_adapter("two", method)
for name, weight in sorted(model.named_parameters()):
    if "lora_" in name:  # set here, so that no release's way of initialising them counts
        weight.data = torch.linspace(-1, 1, weight.numel()).reshape(weight.shape)

model.add_weighted_adapter(["one", "two"], [0.5, 0.25], "both", combination_type="linear")
model.set_adapter("both")

print("output:", model(torch.arange(4.0)).tolist())
