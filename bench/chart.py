"""The README's chart. `python chart.py REPORT.json CHART.svg` draws it again from saved figures."""

import json
import math
import sys
from pathlib import Path
from typing import Any

OURS, THEIRS, INK = "#0b62d6", "#aab2bd", "#24292f"
TITLES = {
    "heat7": "7-point heat",
    "box27": "3×3×3 convolution",
    "wave25": "25-point wave",
    "grayscott": "Gray-Scott",
    "dense7": "7×7×7 convolution",
    "conv9": "9-channel conv3d",
}


def draw_workload(axes: Any, result: dict[str, Any]) -> None:
    rates = {"fp64sim": result, **result["peers"]}
    values = [each["points_per_second"] / 1e6 for each in rates.values()]
    bars = axes.barh(list(rates), values, 0.68, color=[OURS] + [THEIRS] * len(result["peers"]))
    axes.bar_label(bars, [f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in values], padding=3)
    axes.set_title(f"{TITLES[result['name']]}, {result['shape'][0]}³", loc="left", size=10, weight="bold")
    axes.set(xlim=(0, 1.25 * max(values)), ylim=(2.5, -0.5), xticks=[], frame_on=False)
    axes.tick_params(length=0)


def draw(report: dict[str, Any], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update(
        {"font.size": 9.5, "text.color": INK, "ytick.color": INK, "svg.hashsalt": "fp64sim"}
    )
    rows = math.ceil(len(report["workloads"]) / 3)
    figure = Figure(figsize=(9, 0.4 + 1.25 * rows), layout="constrained", facecolor="white")
    figure.suptitle(f"Million points per second in FP64 on {report['device']}", size=11)
    for place, result in enumerate(report["workloads"], 1):
        draw_workload(figure.add_subplot(rows, 3, place), result)
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    draw(json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2]))
