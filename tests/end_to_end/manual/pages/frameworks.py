CONFIGS = ["heat"]
PEERS = {"import torch": "torch", "F64.simulate": "torch"}
