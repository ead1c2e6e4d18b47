"""The machine code that NVIDIA's compiler makes of a kernel."""

import functools
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from gpu import compile_for_real
from product import BUILD

PACKAGE = "nvidia-cuda-nvdisasm==13.5.76"


@functools.cache
def nvdisasm():
    """The Toolkit's, or else the one on PyPI."""
    if found := shutil.which("nvdisasm"):
        return found
    folder = BUILD / PACKAGE
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=BUILD) as work:
            subprocess.run([sys.executable, "-m", "venv", f"{work}/venv"], check=True)
            install = [f"{work}/venv/bin/pip", "install", "--quiet", "--target", f"{work}/made", PACKAGE]
            subprocess.run(install, check=True)
            subprocess.run(
                ["mv", "--no-target-directory", f"{work}/made", folder], check=False
            )  # may be there
    return next(folder.rglob("nvdisasm"))


def disassemble(source, architecture, kernel=None):
    """Its instructions, or those of one kernel, and the place of each label among them."""
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder) / "kernel.cubin"
        cubin.write_bytes(compile_for_real(source, architecture).cubin)
        text = subprocess.check_output([nvdisasm(), "-c", cubin], text=True)
    if kernel:
        text = text.split(f"\n.text.{kernel}:")[1].split("\n.text.")[0]
    instructions, labels = [], {}
    for line in text.splitlines():
        if line.startswith(".L_"):
            labels[line[:-1]] = len(instructions)
        elif found := re.search(r"/\*[0-9a-f]+\*/\s+(.*?)\s*;", line):
            instructions.append(found[1])
    return instructions, labels


def branch_targets(instructions, labels):
    """By the place of each branch."""
    return {
        place: labels[found[1]]
        for place, text in enumerate(instructions)
        if (found := re.search(r"BRA.*\((\.L_\w+)\)", text))
    }


def opcodes(instructions):
    """Without predicates and modifiers: LDG for `@P0 LDG.E.64 R2, ...`."""
    return [re.match(r"(?:@\S+\s+)?(\w+)", text)[1] for text in instructions]


def innermost_loops(source, architecture, kernel):
    """The opcodes of each."""
    instructions, labels = disassemble(source, architecture, kernel)
    loops = [(head, tail) for tail, head in branch_targets(instructions, labels).items() if head < tail]
    return [
        opcodes(instructions[head : tail + 1])
        for head, tail in loops
        if not any(head <= inner_head and inner_tail < tail for inner_head, inner_tail in loops)
    ]


def quiet_round(source, architecture):
    """The instructions of three moves far from any wall or point.

    That is the way round a loop which has the most 16-byte loads and stores, and then the fewest instructions.
    """
    instructions, labels = disassemble(source, architecture)
    targets = branch_targets(instructions, labels)

    def rank(way):
        return sum(bool(re.search(r"\b(LDG|STG)\S*\.128", instructions[place])) for place in way), -len(way)

    def best_way(head, tail):
        ways = {head: ((0, 0), ())}
        for place in range(head, tail + 1):
            if place not in ways:
                continue
            (wide, short), way = ways[place]
            (is_wide, _), text = rank([place]), instructions[place]
            falls_through = place not in targets or not text.startswith("BRA `")
            for following in [place + 1] * falls_through + [targets.get(place, 0)]:
                longer = (wide + is_wide, short - 1), (*way, place)
                if following > place and longer[0] > ways.get(following, ((-1, 0),))[0]:
                    ways[following] = longer
        return (*ways[tail][1], tail) if tail in ways else ()

    loops = [best_way(head, tail) for tail, head in targets.items() if head < tail]
    return [instructions[place] for place in max(loops, key=rank)]


def instructions_per_cell_and_step(kernel, source, architecture):
    """With the tiles' rims counted in."""
    threads = int(re.search(r"__launch_bounds__\((\d+)", source)[1])
    own_y, own_x = map(int, re.search(r"own_y = (\d+), own_x = (\d+)", source).groups())
    moves = int(re.search(r"moves_per_round = (\d+)", source)[1])
    steps = int(re.match(r"stream(\d+)", kernel)[1])
    return len(quiet_round(source, architecture)) * threads / (moves * steps * own_y * own_x)
