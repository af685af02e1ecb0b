"""Small inline SVG charts, drawn by leather. Templates reach them as `charts.bars(...)` and `charts.lines(...)`."""

import re
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any
from xml.etree import ElementTree

import leather
from markupsafe import Markup

# Okabe and Ito's colours, which colour-blind readers can tell apart, after a grey for the reference series.
COLOURS = ("#7b8794", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#222222")
TRANSLUCENT = "99"
WIDTH = 440
LINES_HEIGHT = 300
LONGEST_LABEL = 24
SMALLEST_RANGE = 1e-6  # leather cannot find ticks for less


class _SideBySide(leather.Bars):
    """Bars that take their own lane of a label's band, where leather would draw them over each other."""

    def __init__(self, colour: str, lane: int, lanes: int) -> None:
        super().__init__(colour)
        self.lane, self.lanes = lane, lanes

    def to_svg(self, *arguments: Any) -> ElementTree.Element:
        group = super().to_svg(*arguments)
        for bar in group:
            height = float(bar.get("height")) / (self.lanes + 0.5)
            bar.set("y", str(float(bar.get("y")) + height * (self.lane + 0.25)))
            bar.set("height", str(height))
        return group


def bars(
    title: str, labels: Sequence[str], series: Mapping[str, Sequence[float | None]], *, percent: bool = False
) -> Markup:
    """Horizontal bars, first label on top, with one bar for each named series."""
    chart = leather.Chart()
    places = [str(place) for place in range(len(labels))]  # labels may repeat, or look like numbers
    for lane, (values, colour) in enumerate(zip(series.values(), _colours(series), strict=False)):
        points = [(float(value or 0), place) for value, place in zip(values, places, strict=True)]
        chart.add_series(leather.Series(points), _SideBySide(colour, lane, len(series)))
    numbers = [float(value or 0) for values in series.values() for value in values]
    chart.add_x_scale(min(0, *numbers), max(SMALLEST_RANGE, *numbers))
    chart.set_y_scale(leather.Ordinal(places[::-1]))
    chart.add_x_axis(tick_formatter=lambda value, *_: _tick(value, percent))
    chart.add_y_axis(tick_formatter=lambda place, *_: _short(labels[int(place)]))
    return _figure(title, chart, series, 40 + len(labels) * max(20, 7 * len(series) + 6))


def lines(
    title: str,
    series: Mapping[str, tuple[Sequence[float], Sequence[float]]],
    *,
    x_name: str | None = None,
    y_name: str | None = None,
    percent: bool = False,
) -> Markup:
    """One line for each named pair (x values, y values). `percent` is for the y axis."""
    chart = leather.Chart()
    for (xs, ys), colour in zip(series.values(), _colours(series), strict=False):
        chart.add_line([(float(x), float(y)) for x, y in zip(xs, ys, strict=True)], stroke_color=colour)
    return _figure(title, _with_axes(chart, x_name, y_name, percent), series, LINES_HEIGHT)


def dots(
    title: str, series: Mapping[str, tuple[Sequence[float], Sequence[float]]], *, x_name: str, y_name: str
) -> Markup:
    """A scatter plot of each named pair (x values, y values)."""
    chart = leather.Chart()
    for (xs, ys), colour in zip(series.values(), _colours(series), strict=False):
        if len(xs):
            chart.add_dots(list(zip(xs, ys, strict=True)), fill_color=colour + TRANSLUCENT, radius=2)
    return _figure(title, _with_axes(chart, x_name, y_name, False), series, LINES_HEIGHT)


def _with_axes(chart: leather.Chart, x_name: str | None, y_name: str | None, percent: bool) -> leather.Chart:
    chart.add_x_axis(name=x_name, tick_formatter=lambda value, *_: _tick(value, False))
    chart.add_y_axis(name=y_name, tick_formatter=lambda value, *_: _tick(value, percent))
    return chart


def _colours(series: Mapping[str, Any]) -> "cycle[str]":
    return cycle(COLOURS if len(series) > 1 else COLOURS[1:])


def _tick(value: float, percent: bool) -> str:
    return f"{float(value) * 100:.4g}%" if percent else f"{float(value):,.6g}"


def _short(label: str) -> str:
    return label if len(label) <= LONGEST_LABEL else label[: LONGEST_LABEL - 1] + "…"


def _figure(title: str, chart: leather.Chart, series: Mapping[str, Any], height: int) -> Markup:
    """The chart with its title and legend in HTML, where they wrap, and its looks left to the page's styles."""
    plot = chart.to_svg_group(WIDTH, height + 2 * leather.theme.margin * WIDTH)[1]
    plot.remove(plot[0])
    plot[0].attrib.clear()
    for element in plot.iter():
        for name in ("font-family", "font-size"):
            element.attrib.pop(name, None)
        element.attrib = {name: re.sub(r"(\.\d)\d+", r"\1", value) for name, value in element.attrib.items()}
    box = f"0 0 {WIDTH} {height + leather.theme.margin * WIDTH + 6:.0f}"
    svg = ElementTree.Element("svg", {"viewBox": box, "role": "img", "aria-label": title})
    svg.append(plot)
    keys = zip(series, _colours(series), strict=False) if len(series) > 1 else ()
    legend = Markup().join(Markup('<span><i style="background:{1}"></i>{0}</span>').format(*key) for key in keys)
    drawing = Markup(ElementTree.tostring(svg, encoding="unicode"))  # ElementTree has escaped the text
    return Markup('<figure><figcaption>{}</figcaption><div class="legend">{}</div>{}</figure>').format(
        title, legend, drawing
    )
