"""Line plots of recall, as SVG that stands alone or inside a page, in light and dark."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from longthread.evals.results import PRODUCT, Report, Slice

_WIDTH, _HEIGHT = 640, 420
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 620, 72, 348
_INSET = 44
# Colours that readers with a colour deficiency can tell apart, and a dash pattern for those who print.
_LOOKS = {
    PRODUCT: ("#1f7fd1", "none"),
    "hybrid": ("#d55e00", "8 4"),
    "dense": ("#009e73", "3 3"),
    "bm25": ("#cc79a7", "10 3 2 3"),
    "recent": ("#8a8f98", "1 4"),
}
_STYLE = (
    ".plot{--paper:#fff;--ink:#1f2328;--rule:#e1e4e8;font:13px system-ui,sans-serif}"
    "@media(prefers-color-scheme:dark){.plot{--paper:#0d1117;--ink:#e6edf3;--rule:#2b3138}}"
    ".plot rect{fill:var(--paper,#fff)}.plot text{fill:var(--ink,#1f2328)}.plot .rule{stroke:var(--rule,#e1e4e8)}"
)

Series = Mapping[str, Sequence[Slice]]


def recall_by_budget(report: Report) -> str:
    budgets = [summary.budget for summary in report.of(PRODUCT)]
    series = {one.method: report.of(one.method) for one in report.summaries if not one.is_ablation}
    ticks = {f"{budget:,}": math.log(budget) for budget in budgets}
    return _plot("Evidence recall against budget", "Budget in tokens (log scale)", ticks, series)


def recall_by_age(report: Report, budget: int) -> str:
    summaries = [summary for summary in report.under(budget) if not summary.is_ablation]
    series = {summary.method: list(summary.by_age.values()) for summary in summaries}
    ticks = {label: float(number) for number, label in enumerate(summaries[0].by_age)}
    return _plot(f"Evidence recall against age, at {budget:,} tokens", "Age of the oldest evidence", ticks, series)


def _plot(title: str, axis: str, ticks: Mapping[str, float], series: Series) -> str:
    first, span = min(ticks.values()), max(ticks.values()) - min(ticks.values())
    room = _RIGHT - _LEFT - 2 * _INSET
    xs = [_LEFT + _INSET + room * ((tick - first) / span if span else 0.5) for tick in ticks.values()]
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="plot" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'width="{_WIDTH}" height="{_HEIGHT}" role="img"><title>{escape(title)}</title><style>{_STYLE}</style>',
        f'<rect width="{_WIDTH}" height="{_HEIGHT}"/>',
        f'<text x="12" y="24" font-size="15" font-weight="600">{escape(title)}</text>',
        _label((_LEFT + _RIGHT) / 2, _HEIGHT - 8, axis),
        *(_label(x, _BOTTOM + 20, label) for x, label in zip(xs, ticks, strict=True)),
        *(_label(x, _BOTTOM + 38, f"used {one.mean_tokens:,.0f}") for x, one in zip(xs, series[PRODUCT], strict=True)),
    ]
    for level in (0, 0.2, 0.4, 0.6, 0.8, 1):
        parts.append(f'<path class="rule" d="M{_LEFT} {_y(level):.1f}H{_RIGHT}"/>')
        parts.append(_label(_LEFT - 8, _y(level) + 4, f"{level:.1f}", "end"))
    for number, name in reversed(list(enumerate(series))):  # the first is drawn on top
        parts += _curve(name, _LEFT + 116 * number, xs, series[name])
    return "\n".join([*parts, "</svg>\n"])


def _curve(name: str, legend_x: float, xs: Sequence[float], slices: Sequence[Slice]) -> Iterator[str]:
    points = [(x, one.recall, one.mean_tokens) for x, one in zip(xs, slices, strict=True) if one.recall]
    if not points:
        return
    colour, dashes = _LOOKS.get(name, _LOOKS["recent"])
    path = "L".join(f"{x:.1f} {_y(point.mean):.1f}" for x, point, _ in points)
    yield (
        f'<path d="M{legend_x} 48h26M{path}" fill="none" stroke="{colour}" stroke-dasharray="{dashes}" '
        f'stroke-width="{3 if name == PRODUCT else 2}" stroke-linejoin="round"/>'
    )
    yield _label(legend_x + 32, 52, name, "start")
    for x, point, tokens in points:
        if name == PRODUCT:
            low, high = f"{_y(point.low):.1f}", f"{_y(point.high):.1f}"
            yield f'<path d="M{x - 4:.1f} {low}h8m-4 0V{high}m-4 0h8" fill="none" stroke="{colour}"/>'
        hint = escape(
            f"{name}: {point.mean:.3f} ({point.low:.3f} to {point.high:.3f}) "
            f"in {tokens:,.0f} tokens, {point.n} questions"
        )
        yield f'<circle cx="{x:.1f}" cy="{_y(point.mean):.1f}" r="4" fill="{colour}"><title>{hint}</title></circle>'


def _label(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _y(recall: float) -> float:
    return _BOTTOM - recall * (_BOTTOM - _TOP)
