"""Draws speed-ups as bars on a logarithmic scale, in SVG."""

from html import escape
from math import ceil, floor, log2

ROW, LABELS, OCTAVE, MARGIN = 20, 120, 80, 50
FASTER, SLOWER = "#2a7ab0", "#c0502a"


def bar_chart(ratios: dict[str, float], title: str) -> str:
    least, most = floor(log2(min(0.5, *ratios.values()))), ceil(log2(max(2, *ratios.values())))

    def place(ratio: float) -> int:
        return round(LABELS + OCTAVE * (log2(ratio) - least))

    bottom = ROW * (len(ratios) + 2)
    marks = ['<rect width="100%" height="100%" fill="white"/>', f'<text x="{LABELS}" y="{ROW}">{escape(title)}</text>']
    for tick in (2.0**power for power in range(least, most + 1)):
        marks.append(f'<path d="M{place(tick)} {2 * ROW - 5}V{bottom}" stroke="{"#444" if tick == 1 else "#ddd"}"/>')
        marks.append(f'<text x="{place(tick)}" y="{bottom + 15}" text-anchor="middle">{tick:g}x</text>')
    for row, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda pair: -pair[1]), 2):
        (left, right), top = sorted([place(1), place(ratio)]), ROW * row
        colour = FASTER if ratio >= 1 else SLOWER
        marks.append(f'<text x="{LABELS - 8}" y="{top + 12}" text-anchor="end">{escape(name)}</text>')
        marks.append(f'<rect x="{left}" y="{top}" width="{right - left}" height="{ROW - 5}" fill="{colour}"/>')
        marks.append(f'<text x="{right + 5}" y="{top + 12}">{ratio:.2f}x</text>')
    size = f'width="{place(2**most) + MARGIN}" height="{bottom + ROW + 5}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">', *marks, "</svg>\n"])
