"""A result's residual history and times, drawn with Matplotlib. `krylovctl solve --plot` draws the same."""

import os
from typing import Any

import numpy as np

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#882255")
_GREY = "#999999"
_PLAIN = {"parse_math": False, "usetex": False}  # names stay text


def _headline(result: Any) -> str:
    ending = "converged in" if result.converged else f"not converged ({result.reason}) after"
    ending = "converged to rounding in" if result.converged and result.reason != "converged" else ending
    worst = f" (the worst of {len(result.columns)} columns)" if result.columns[1:] else ""
    return (
        f"{ending} {result.iterations} iteration{'s' * (result.iterations != 1)}, "
        f"relative residual {result.relative_residual:.2e}{worst}\n"
        f"{result.method} with {result.pc} on {result.ranks} {result.device} rank{'s' * (result.ranks != 1)}"
    )


def _draw_fallbacks(axes: Any, columns: Any, colours: list[str]) -> list[Any]:
    """Each has a number, which the legend explains. Those at one iteration share a label."""
    marks: dict[int, list[str]] = {}
    lines: list[Any] = []
    for number, (column, colour) in enumerate(zip(columns, colours, strict=True)):
        for fallback in column.fallbacks:
            mark = str(len(lines) + 1)
            marks.setdefault(fallback.iteration, []).append(mark)
            where = f"column {number}, " if columns[1:] else ""
            label = f"{mark}: {where}at {fallback.iteration}, fallback to {fallback.method} with {fallback.pc}"
            lines.append(axes.axvline(fallback.iteration, color=colour, linestyle="--", linewidth=1, label=label))
    if marks:
        top = axes.secondary_xaxis("top")
        last, groups = axes.get_xlim()[1], list[tuple[int, list[str]]]()
        for iteration in sorted(marks):
            if groups and iteration - groups[-1][0] < last / 25:
                groups[-1][1].extend(marks[iteration])
            else:
                groups.append((iteration, marks[iteration]))
        labels = [",".join(names[:4]) + ",…" * (len(names) > 4) for _, names in groups]
        top.set_xticks([iteration for iteration, _ in groups], labels, **_PLAIN)
    return lines


def _draw_history(axes: Any, columns: Any) -> list[Any]:
    """Returns what the legend lists. A zero lies on the lower edge, and a dot is the recomputed residual."""
    values = np.concatenate([[1.0], *([*column.history, column.relative_residual] for column in columns)])
    exponents = np.log10(values[np.isfinite(values) & (values > 0)])
    low, high = int(np.floor(exponents.min() - 0.05)) - int((values == 0).any()), int(np.ceil(exponents.max() + 0.05))
    step = -((low - high) // 10)
    decades = [decade for decade in range(low, high + 1) if decade % step == 0]
    last = max(1, *(column.iterations for column in columns))
    axes.set(xlim=(0, last), ylim=(low, high), xlabel="iteration", ylabel="relative residual")
    labels = {decade: f"1e{decade}" if decade else "1" for decade in decades}
    if (values == 0).any():
        labels = {low: "0"} | {decade: label for decade, label in labels.items() if decade >= low + step / 2}
    axes.set_yticks(list(labels), list(labels.values()))
    axes.locator_params(axis="x", integer=True)
    axes.grid(color="#e5e5e5")

    def heights(residuals: Any) -> Any:
        with np.errstate(divide="ignore"):
            return np.clip(np.log10(residuals), low, high)

    colours = [_COLOURS[number] if number < len(_COLOURS) else _GREY for number in range(len(columns))]
    listed = []
    for number, (column, colour) in enumerate(zip(columns, colours, strict=True)):
        label, order = f"column {number}" if colour != _GREY else "further columns", 3 + (colour != _GREY)
        listed += axes.plot(heights(column.history), color=colour, label=label, zorder=order)
        end = heights(column.relative_residual)
        axes.plot(column.iterations, end, "o", color=colour, clip_on=False, zorder=order)
    if not any(column.history.size for column in columns) and last > 1:
        axes.text(0.5, 0.5, "history=True records the residuals", ha="center", transform=axes.transAxes)
    return listed[: (len(_COLOURS) + 1) * (len(columns) > 1)] + _draw_fallbacks(axes, columns, colours)[:12]


def _draw_times(axes: Any, result: Any) -> None:
    seconds = {
        "upload": result.upload_seconds,
        "set-up": result.setup_seconds,
        "solve": result.solve_seconds,
        "other": max(0, result.total_seconds - result.setup_seconds - result.solve_seconds),
    }
    bars = axes.barh(list(seconds), list(seconds.values()), color=_COLOURS[0])
    axes.bar_label(
        bars, [f"{each:.3g} s" if each >= 1 else f"{1e3 * each:.3g} ms" for each in seconds.values()], padding=3
    )
    axes.set(xticks=[], xlim=(0, 1.15 * max(*seconds.values(), 1e-9)), frame_on=False)
    axes.tick_params(length=0)
    axes.invert_yaxis()


def plot(result: Any, path: str | os.PathLike[str] | None, title: str) -> Any:
    from matplotlib import pyplot  # type: ignore[import-not-found, import-untyped, unused-ignore]
    from matplotlib.figure import Figure  # type: ignore[import-not-found, import-untyped, unused-ignore]

    figure = (pyplot.figure if path is None else Figure)(figsize=(8, 6.5), layout="constrained")
    history, key, times = figure.subplots(3, height_ratios=(3.5, 0.01, 1))
    name = "".join(letter if letter.isprintable() else "?" for letter in title)
    name = name if len(name) <= 70 else "…" + name[-69:]
    figure.suptitle(f"{name}\n{_headline(result)}".lstrip("\n"), size="medium", **_PLAIN)
    key.set_axis_off()
    if listed := _draw_history(history, result.columns):
        key.get_gridspec().set_height_ratios((3.5, 0.2 * (len(listed) + 1) / 2, 1))
        legend = key.legend(handles=listed, loc="center", ncols=2, frameon=False, fontsize="small")
        for label in legend.get_texts():
            label.set(**_PLAIN)
    _draw_times(times, result)
    if path is not None:
        figure.savefig(path)
    return figure
