"""A small bar chart, as SVG."""

from collections.abc import Mapping
from html import escape

_WIDTH = 640
_LABELS = 96
_LONGEST_BAR = 480
_ROW = 22
_BAR = 14
_GAP = 12
# These are mid-tones, since an image cannot know the colour of the page that shows it.
_INK = "#767d87"
_ACCENT = "#2f81f7"


def bars(title: str, groups: Mapping[str, Mapping[str, float]], highlighted: str) -> str:
    """Every group shares one scale, which starts at zero."""
    scale = _LONGEST_BAR / max(value for group in groups.values() for value in group.values())
    parts, y = [], 0
    for heading, group in groups.items():
        y += _ROW
        unit = f'<tspan font-weight="400"> · {escape(title.lower())}</tspan>'
        parts.append(f'<text x="4" y="{y - 4}" font-weight="700">{escape(heading)}{unit}</text>')
        for name, value in group.items():
            y += _ROW
            parts.append(_row(y, name, value, max(1, round(value * scale)), name == highlighted))
        y += _GAP
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y}" '
        f'viewBox="0 0 {_WIDTH} {y}" role="img" fill="{_INK}" '
        'font-family="system-ui, Helvetica, Arial, sans-serif" font-size="13">\n'
        + "\n".join([f"<title>{escape(title)}</title>", *parts, "</svg>\n"])
    )


def _row(y: int, name: str, value: float, length: int, highlighted: bool) -> str:
    colour = f' fill="{_ACCENT}"' if highlighted else ""
    return (
        f'<g{colour}><text x="{_LABELS - 8}" y="{y - 4}" text-anchor="end">{escape(name)}</text>'
        f'<rect x="{_LABELS}" y="{y - _BAR - 2}" width="{length}" height="{_BAR}" rx="2"/>'
        f'<text x="{_LABELS + length + 6}" y="{y - 4}">{value:,.0f}</text></g>'
    )
