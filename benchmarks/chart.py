"""The distribution of waits. It draws the tail, since an unfair lock's typical wait is its shortest."""

from collections.abc import Mapping
from pathlib import Path

POINTS = 80


def draw_waits(waits: Mapping[str, list[float]], title: str, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for label, seconds in waits.items():
        longest_first, count = sorted(seconds, reverse=True), len(seconds)
        steps = [step / POINTS for step in range(POINTS + 1)]
        ranks = sorted({round(count**step) for step in steps} | {max(1, round(count * step)) for step in steps})
        style = {"color": "black", "linewidth": 2.5, "zorder": 3} if label == "aiolock" else {"linewidth": 1.3}
        milliseconds = [longest_first[rank - 1] * 1000 for rank in ranks]
        axes.loglog(milliseconds, [100 * rank / count for rank in ranks], label=label, **style)
    axes.set(title=title, xlabel="Wait for the lock (ms)", ylabel="Share of waits at least this long")
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_major_formatter("{x:g}%")
    axes.minorticks_off()
    axes.grid(color="0.9")
    axes.legend(loc="lower left")
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "waits"}):  # text as text, and stable ids
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
