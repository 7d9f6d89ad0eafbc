"""The real torch, from the default index and with the user's own cache. The first run downloads 5 GB."""

import pytest

import firstbad

pytestmark = pytest.mark.slow

TRAINING = """\
import torch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(16), nn.Linear(16, 32), nn.Linear(32, 16)
        self.drop = nn.Dropout(0.1)

    def forward(self, x):
        if not torch.equal(x, x):
            x = x.nan_to_num()
        return x + self.down(self.drop(nn.functional.gelu(self.up(self.norm(x)))))


torch.manual_seed(0)
model = nn.Sequential(Block(), Block(), nn.Linear(16, 1))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
for step in range(30):
    x = torch.randn(32, 16)
    y = x.sum(1, keepdim=True)
    if step == 24:
        x[3, 5] = float("nan")
    loss = nn.functional.mse_loss(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
assert loss.item() < 50, "the training went wrong"
"""


def test_an_operator_is_found_in_a_training_loop_whose_only_symptom_is_its_loss(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    (tmp_path / "training.py").write_text(TRAINING)
    ends = {"package": "torch", "good": "2.0.1", "bad": "2.1.0", "python": "3.10"}
    (change,) = firstbad.run("training.py", **ends, write_repro="alone.py").changes
    cause, operator = change.cause, change.cause.operator
    assert (cause.status, cause.call, operator.arguments) == ("compiled", "aten.equal.default", "a, a")
    assert (operator.cures, operator.module) == (True, "Sequential.0 (Block)")
    assert "torch.equal" in TRAINING.splitlines()[operator.line - 1]
    assert (cause.source.kernel, cause.source.file) == ("cpu_equal", "aten/src/ATen/native/ReduceOps.cpp")
    assert (change.divergence.name, change.divergence.call_number) == (operator.module, 25)
    assert len((tmp_path / "alone.py").read_text().splitlines()) < 15
