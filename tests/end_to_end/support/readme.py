"""The README's example in Python."""

import re

from product import ROOT


def assert_readme_example_runs(product, **how):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    (maze,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    (product.work / "maze.yaml").write_text(maze)
    checks = "\nprint(y.shape, y.dtype, sim.step, v.shape, 0.2 < v.max() < 0.6)"
    said = product.python(code + checks, **how).splitlines()[-1]
    assert said == "(1, 32, 32, 32, 8) float64 6000 (1, 192, 288) True"
