from PIL import Image

VARIES = ["backend ", "memory "]


def verify(names):
    assert Image.open("plate.png").width > 500
