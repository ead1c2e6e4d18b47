from pathlib import Path

SMALLER = {"run heat.yaml": "run heat.yaml --set grid.shape=8"}


def verify(names):
    assert list(Path("runs/heat/images").glob("*.png"))
