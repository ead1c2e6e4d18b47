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


def new_figure(height: float, title: str) -> Any:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update(
        {"font.size": 9.5, "text.color": INK, "ytick.color": INK, "svg.hashsalt": "fp64sim"}
    )
    figure = Figure(figsize=(9, height), layout="constrained", facecolor="white")
    figure.suptitle(title, size=11)
    return figure


def draw(report: dict[str, Any], path: Path) -> None:
    rows = math.ceil(len(report["workloads"]) / 3)
    figure = new_figure(0.4 + 1.25 * rows, f"Million points per second in FP64 on {report['device']}")
    for place, result in enumerate(report["workloads"], 1):
        draw_workload(figure.add_subplot(rows, 3, place), result)
    figure.savefig(path, metadata={"Date": None})


def draw_sizes(axes: Any, result: dict[str, Any]) -> None:
    styles = {"fp64sim": "o-", "fftconvolve": "s-", "oaconvolve": "^--", "ndimage": "d:"}
    for name, style in styles.items():
        points = [(int(size), 1e3 * each[name]) for size, each in result["seconds"].items() if name in each]
        axes.plot(
            *zip(*points), style, color=OURS if name == "fp64sim" else "#6e7781", label=name, markersize=4
        )
    axes.set(xscale="log", yscale="log", xlabel="side of the kernel", ylabel="milliseconds")
    axes.set_xticks([3, 5, 7, 11, 15, 21, 31, 63], ["3", "5", "7", "11", "15", "21", "31", "63"])
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title("×".join(map(str, result["shape"])), loc="left", size=10, weight="bold")


def draw_convolutions(report: dict[str, Any], path: Path) -> None:
    results = report["convolutions"]["sizes"]
    figure = new_figure(3.4, f"One convolution, beside SciPy's, on {report['device']}")
    for axes, result in zip(figure.subplots(1, len(results), sharey=True, squeeze=False)[0], results):
        draw_sizes(axes, result)
    axes.legend(frameon=False, loc="lower right", ncols=2)
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    draw(json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2]))
