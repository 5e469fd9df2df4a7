"""Draws ratios as horizontal bars in SVG, with a line at 1."""

import math
from collections.abc import Mapping, Sequence
from xml.sax.saxutils import escape

COLOURS = ("#1f6fb4", "#b0b7bf")
PANEL_WIDTH = 300
PANEL_GAP = 50
TOP = 72
ROW_HEIGHT = 30
BAR_HEIGHT = 11


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def rectangle(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.0f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def bars(
    title: str, names: Sequence[str], panels: Mapping[str, Mapping[str, Sequence[float]]]
) -> str:
    """A panel holds up to two series, each with a value for every name. NaN draws nothing."""
    values = [v for panel in panels.values() for series in panel.values() for v in series]
    scale = PANEL_WIDTH / max([1, *(value for value in values if not math.isnan(value))])
    margin = 24 + 7 * max(map(len, names))
    width = margin + len(panels) * (PANEL_WIDTH + PANEL_GAP)
    bottom = TOP + len(names) * ROW_HEIGHT
    shapes = [rectangle(0, 0, width, bottom + 28, "white")]
    shapes.append(text(12, 24, title, 'font-size="15" font-weight="bold"'))
    for row, name in enumerate(names):
        shapes.append(text(margin - 8, TOP + row * ROW_HEIGHT + 17, name, 'text-anchor="end"'))
    for column, (heading, panel) in enumerate(panels.items()):
        left = margin + column * (PANEL_WIDTH + PANEL_GAP)
        shapes.append(text(left, TOP - 12, heading, 'font-weight="bold"'))
        for index, (label, series) in enumerate(panel.items()):
            key = left + 110 + 70 * index
            shapes.append(rectangle(key, TOP - 22, BAR_HEIGHT, BAR_HEIGHT, COLOURS[index]))
            shapes.append(text(key + 15, TOP - 12, label))
            for row, value in enumerate(series):
                if math.isnan(value):
                    continue
                y = TOP + row * ROW_HEIGHT + index * (BAR_HEIGHT + 1)
                shapes.append(rectangle(left, y, value * scale, BAR_HEIGHT, COLOURS[index]))
                end = left + max(value, 1) * scale + 4
                shapes.append(text(end, y + 9, f"{value:.2f}", 'font-size="10"'))
        shapes.append(rectangle(left + scale - 0.5, TOP - 4, 1, bottom - TOP + 4, "#222"))
        shapes.append(text(left + scale, bottom + 16, "1", 'text-anchor="middle"'))
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 28}" '
        'font-family="sans-serif" font-size="12" fill="#222">'
    )
    return "\n".join([head, *shapes, "</svg>", ""])
