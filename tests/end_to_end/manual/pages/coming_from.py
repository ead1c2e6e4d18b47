"""The page's own asserts compare the results."""

PEERS = {"from devito": "devito", "import pde": "pde", "import torch": "torch"}
