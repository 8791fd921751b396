"""All that Matplotlib draws: the charts of a report, heat maps of divergences, and maps of clusters."""

import io
import os
import warnings
from collections.abc import Iterable
from typing import IO, Any

import numpy as np

from selector.errors import UsageError, import_extra
from selector.files.outputs import Destination, Outputs
from selector.progress import log
from selector.result_tables import Row, divergence_column, divergence_matrix

FORMATS = ("png", "svg", "pdf")
LABEL_CHARACTERS = 40
TARGET, POOL, CHOSEN = "#d95f02", "#8a94a3", "#1b6fb5"
Figure = Any  # Matplotlib's


def new_figure(inches: tuple[float, float] | None = None, dpi: int | None = None) -> Figure:
    return import_extra("matplotlib.figure", "report").Figure(inches, dpi, layout="constrained")


def open_picture(destination: Destination | None, outputs: Outputs) -> IO[bytes] | None:
    """Call this before the work starts, so that a wrong suffix or a missing library is refused at once."""
    if destination is None:
        return None
    file = outputs.open(destination)
    if _format_of(file) not in FORMATS:
        raise UsageError(f"name the picture .png, .svg or .pdf, not {file.name}")
    new_figure()
    return file


def _format_of(file: IO[bytes]) -> str:
    return os.path.splitext(str(file.name))[1][1:].lower()


def save(figure: Figure, file: IO[bytes]) -> None:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(file, format=_format_of(file))
    if any("Glyph" in str(each.message) for each in caught):
        log.warning(f"the font lacks some characters of {file.name}; set font.family in a matplotlibrc file")


def histograms(
    label: str, series: Iterable[tuple[str, np.ndarray, str]], scale: str = "linear", cut: float | None = None
) -> str:
    """Return a chart in SVG. Each of the series has a name, values and a colour."""
    axes, series = _chart(label, "share of records"), [each for each in series if len(each[1])]
    if series:
        ends = np.concatenate([np.quantile(values, [0.002, 0.998]) for _, values, _ in series])
        if scale == "log":
            edges = np.geomspace(max(ends.min(), 1e-9) * 0.99, ends.max() * 1.01, 24)
        else:
            edges = np.linspace(ends.min() - 1e-6, ends.max() + 1e-6, 50)
    for name, values, colour in series:
        shares = np.histogram(values, edges)[0] / len(values)
        axes.stairs(shares, edges, fill=True, alpha=0.55, color=colour, label=name)
    return _as_svg(axes, scale, cut, "lowest selected")


def size_curves(curves: dict[str, list[Row]], size: int) -> str:
    """Return a chart in SVG."""
    axes = _chart("tokens selected", "held-out perplexity")
    for name, points in curves.items():
        sizes, values = [point["tokens"] for point in points], [point["perplexity"]["value"] for point in points]
        axes.plot(sizes, values, marker=".", label=name, color=POOL if name == "random" else None)
    return _as_svg(axes, "log", size or None, "this size")


def _chart(x: str, y: str) -> Any:
    axes = new_figure((5.6, 2.9)).subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _as_svg(axes: Any, scale: str, mark: float | None, mark_label: str) -> str:
    if mark is not None:
        axes.axvline(mark, color="black", linestyle="--", linewidth=1, label=mark_label)
    axes.set_xscale(scale)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False)
    drawing = io.StringIO()
    axes.figure.savefig(drawing, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return drawing.getvalue()[drawing.getvalue().index("<svg") :]


def heat_maps_of_pairs(results: list[Row], sources: list[str]) -> Figure:
    closer, names = results[0]["closer"], _numbered(sources)
    grids = {name: np.array(divergence_matrix(results, name))[..., 0] for name in closer}
    return _heat_maps(grids, closer, names, names)


def heat_maps_of_targets(tables: list[list[Row]], targets: list[str]) -> Figure:
    """A column for each target's results."""
    closer, names = tables[0][0]["closer"], _numbered([each["source"] for each in tables[0]])
    grids = {name: np.array([divergence_column(results, name) for results in tables])[..., 0].T for name in closer}
    return _heat_maps(grids, closer, [*names, "floor"], targets)


def _heat_maps(grids: dict[str, np.ndarray], closer: dict[str, str], rows: list[str], columns: list[str]) -> Figure:
    """A panel per measure. Lighter is closer in all."""
    across = min(len(grids), max(12 // len(columns), 1))
    down = -(-len(grids) // across)
    figure = new_figure((across * (0.7 * len(columns) + 0.8) + 2.5, down * (0.35 * len(rows) + 2)), dpi=120)
    for number, (name, grid) in enumerate(grids.items()):
        axes = figure.add_subplot(down, across, number + 1)
        image = axes.imshow(grid, cmap="Blues" if closer[name] == "lower" else "Blues_r", aspect="auto")
        axes.set_title(f"{name}\n{closer[name]} is closer", fontsize=10)
        axes.set_xticks(range(len(columns)), map(_label, columns), rotation=40, ha="right")
        axes.set_yticks(range(len(rows)), map(_label, rows))
        axes.tick_params(labelleft=number % across == 0)
        for (row, column), value in np.ndenumerate(grid):
            colour = "white" if sum(image.to_rgba(value)[:3]) < 1.5 else "black"
            shown = f"{value:.0f}" if value >= 100 else f"{value:.3g}"
            axes.text(column, row, shown, color=colour, ha="center", va="center", fontsize=8)
    figure.supxlabel("target")
    figure.supylabel("source")
    return figure


def map_of_groups(groups: list[tuple[str, Any]], target: Any | None) -> Figure:
    figure = new_figure((10, 6.5), dpi=120)
    axes = figure.add_subplot()
    marks = [
        axes.scatter(*np.transpose(points), s=9, color=f"C{number}", marker="os^v"[number // 10 % 4], linewidths=0)
        for number, (_, points) in enumerate(groups)
    ]
    if target:
        marks.append(axes.scatter(*np.transpose(target), s=9, color="black", marker="x", linewidths=0.5))
    names = [_label(name) for name, _ in groups] + ["target"] * bool(target)
    figure.legend(marks, names, loc="outside right upper", frameon=False, markerscale=2)
    axes.set_axis_off()
    return figure


def _numbered(names: list[str]) -> list[str]:
    """Number the names, and leave out the folders that all share."""
    shared_part = os.path.commonprefix(names).rfind("/") + 1
    return [f"{number} {name[shared_part:] or name}" for number, name in enumerate(names, 1)]


def _label(name: str) -> str:
    """Matplotlib would read text between dollars as a formula."""
    name = name if len(name) <= LABEL_CHARACTERS else "…" + name[-LABEL_CHARACTERS:]
    return "".join(c if c.isprintable() else "?" for c in name).replace("$", r"\$")
