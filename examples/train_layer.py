#!/usr/bin/env python3
"""train_layer.py [SIDE]: trains the layer of configs/conv3d.yaml in PyTorch, until it has found given weights.

At the full side of 200 this takes 4 GB. PyTorch's own float64 conv3d would unfold the input to 16 GB.
"""

import sys

import torch

import fp64sim.torch as F64

CHANNELS = 9
STEPS = 10


def main() -> None:
    side = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    torch.manual_seed(0)
    volume = torch.randn(1, CHANNELS, side, side, side, dtype=torch.float64)
    hidden = torch.randn(CHANNELS, CHANNELS, 3, 3, 3, dtype=torch.float64)
    wanted = F64.conv3d(volume, hidden, padding="same")

    weights = torch.ones_like(hidden, requires_grad=True)
    optimizer = torch.optim.SGD([weights], lr=CHANNELS / 2)  # for white noise, nearly Newton's step
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(F64.conv3d(volume, weights, padding="same"), wanted)
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.3e}")
    print(f"the weights are within {(weights - hidden).abs().max().item():.1e} of the hidden ones")


if __name__ == "__main__":
    main()
