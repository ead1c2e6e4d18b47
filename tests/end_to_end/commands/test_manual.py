"""The manual's examples run, and print what it shows."""

import re
import shlex

import numpy as np
import pytest
from PIL import Image
from scipy import signal

from product import ROOT, assert_close, final, full

ABOUT_THE_MACHINE = ("backend ", "depth ", "memory ")


def blocks(page):
    """The language and the text of each."""
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M)


def run_command(product, line, shown, with_gpu):
    launcher, _, arguments = line.partition("fp64sim ")
    words = shlex.split(arguments)
    needs_gpu = "cuda" in words or words == ["devices"]
    if needs_gpu and not with_gpu:
        return
    ranks = int(launcher.removeprefix("mpirun -n ") or 1)
    code = 2 if "error:" in shown else 0
    done = product.call(*words, ranks=ranks, gpu=needs_gpu, expect=code, env={"OMP_NUM_THREADS": 1})
    printed = (done.stdout + done.stderr).splitlines()
    for wanted in shown.splitlines():
        if wanted.startswith(ABOUT_THE_MACHINE):
            assert any(each.startswith(wanted.split()[0]) for each in printed), line
        else:
            assert wanted in printed, line


@pytest.mark.parametrize("is_full", [False, full(True)])
def test_the_tutorial(product, fp64sim, is_full):
    """The short form leaves out the GPU, and saves the time to compile the solver."""
    printed, commands = None, 0
    for language, text in blocks("tutorial.md"):
        if language == "yaml":
            backend = "run: {backend: reference}" if "solve:" in text and not is_full else ""
            (product.work / text.split()[1]).write_text(text + backend)  # its first line names it
        elif language == "python":
            printed = product.python(text, env={"MPLBACKEND": "agg"})
        elif language == "text":
            assert printed == text
        else:
            for session in re.split(r"^\$ ", text, flags=re.M)[1:]:
                run_command(product, *session.split("\n", 1), with_gpu=is_full)
                commands += 1
    assert commands > 8 and Image.open(product.work / "plate.png").width > 500


@pytest.mark.parametrize("shape", [(20, 22, 24), (40, 44)])
def test_the_deconvolution_on_the_python_page(fp64sim, shape):
    (code,) = [text for _, text in blocks("python.md") if "def deconvolve" in text]
    names = {"fp64sim": fp64sim}
    exec(code, names)
    rng = np.random.default_rng(1)
    seen, psf = rng.uniform(1, 2, shape), rng.uniform(size=[11] * len(shape))

    def blur(image, weights):
        return signal.convolve(np.pad(image, 5, "symmetric"), weights / weights.sum(), "valid")

    def back(image):
        sources = np.pad(np.arange(image.size).reshape(shape), 5, "symmetric")
        spread = signal.convolve(image, np.flip(psf) / psf.sum(), "full")
        return np.bincount(sources.ravel(), spread.ravel()).reshape(shape)

    wanted = seen
    for _ in range(3):
        wanted = wanted * back(seen / blur(wanted, psf)) / back(np.ones(shape))
    assert_close("estimate", names["deconvolve"](seen, psf, 3), wanted)


def test_the_solve_with_a_varying_coefficient(product):
    (text,) = [text for _, text in blocks("config.md") if "div(k * grad(u)) + 1" in text]
    u = final(product.run(product.config(text), "--backend", "reference"))[0]
    x = (np.arange(64) + 0.5) / 64
    top = 13 / 44  # where the flux is 0, so that the two halves meet
    wanted = np.where(x < 0.5, top * x - x**2 / 2, (top * (x - 1) - (x**2 - 1) / 2) / 10)
    assert_close("u", u, np.tile(wanted, (64, 1)), tolerance=0.001)


def test_each_shipped_config_is_in_the_gallery_and_the_list_of_init():
    gallery, commands = ((ROOT / "docs" / page).read_text() for page in ("gallery.md", "commands.md"))
    for config in ROOT.glob("configs/*.yaml"):
        assert f"(images/gallery/{config.stem}.png)" in gallery and f"| `{config.stem}` |" in commands
