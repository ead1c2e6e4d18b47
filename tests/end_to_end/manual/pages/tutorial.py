from PIL import Image

VARIES = ["backend ", "depth ", "memory "]


def verify(names):
    assert Image.open("plate.png").width > 500
