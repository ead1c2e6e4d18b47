from pathlib import Path

COMPILES = True


def verify(names):
    y, v = names["y"], names["v"]
    assert y.shape == (1, 32, 32, 32, 8) and y[0, 9, 9, 9, 0] == 3 * 3 * 3 * 4
    assert names["sim"].step == 6000 and v.shape == (1, 192, 288) and 0.2 < v.max() < 0.6
    assert Path("runs/maze/images/v-00006000.png").exists()
