"""A `Grid` as a LaTeX `tabular` for the booktabs package."""

import re
import unicodedata

from stillray.experiments.reporting.names import text
from stillray.experiments.reporting.tables import NEAR_FLOOR, Cell, Grid

_MATH = {
    **{sign: sign for sign in "<>|"},
    **{"↓": r"\downarrow", "↑": r"\uparrow", "→": r"\to", "±": r"\pm", "×": r"\times"},
    **{"≤": r"\le", "≥": r"\ge", "≈": r"\approx", "∞": r"\infty"},
    **{"Δ": r"\Delta", "α": r"\alpha", "σ": r"\sigma", "λ": r"\lambda", "μ": r"\mu"},
    **{"−": "-", "°": r"^\circ", "²": "^2", "·": r"\cdot"},
}
_ESCAPES = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*`"},  # which \\ and the rules would take as arguments
    **{sign: f"${command}$" for sign, command in _MATH.items()},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"’": "'", "‘": "`", "“": "``", "”": "''", '"': "''", "–": "--{}", "…": r"\ldots{}"},
}
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0303\u0308\u030a\u0327]")


def tabular(grid: Grid) -> str:
    """To `\\input` in a `table`. Its title and caption are comments at the top."""
    keys, columns = len(grid.keys), len(grid.lines[0].cells)
    comments = [grid.table.title, grid.table.caption, grid.scope, r"Needs \usepackage{booktabs}"]
    lines = [f"% {text(comment)}" for comment in comments if comment]
    lines += [rf"\begin{{tabular}}{{{'l' * keys}{'r' * columns}}}", r"\toprule"]
    for level in grid.headers[:-1]:
        titles = [rf"\multicolumn{{{span}}}{{c}}{{{escape(title)}}}" for title, span in level]
        lines.append(_row([""] * keys + titles))
        start = keys + 1
        for title, span in level:
            lines += [rf"\cmidrule(lr){{{start}-{start + span - 1}}}"] if title else []
            start += span
    lines += [_row([*map(escape, grid.keys), *(escape(one) for one, _ in grid.headers[-1])])]
    lines += [r"\midrule"]
    for line in grid.lines:
        heads = list(map(escape, line.heads))
        if line.is_aside:
            heads[-1] = rf"\textit{{{heads[-1]}}}"
        lines += [r"\addlinespace"] * line.starts_group + [_row([*heads, *map(_cell, line.cells)])]
    lines.append(r"\bottomrule")
    if grid.has_near_floor:
        note = rf"\footnotesize $^\dagger$ {escape(NEAR_FLOOR)}"
        lines.append(_row([rf"\multicolumn{{{keys + columns}}}{{l}}{{{note}}}"]))
    return "\n".join([*lines, r"\end{tabular}", ""])


def escape(name: str) -> str:
    """Text that LaTeX sets as it is."""
    return re.sub("-(?=-[^{])", "-{}", "".join(map(_letter, text(name))))


def _letter(letter: str) -> str:
    if letter in _ESCAPES:
        return _ESCAPES[letter]
    if letter.isascii() or _ACCENTED.fullmatch(unicodedata.normalize("NFD", letter)):
        return letter
    # XeTeX and LuaTeX take any letter. pdfTeX would stop at it, so there it shows as its number.
    return rf"{{\ifdefined\Umathcode {letter}\else[U+{ord(letter):04X}]\fi}}"


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(cell: Cell) -> str:
    value = _number(cell.value)
    if value and (cell.is_best or cell.is_aside):
        value = rf"\text{'bf' if cell.is_best else 'it'}{{{value}}}"
    spread = rf"{{\scriptsize\,$\pm$\,{_number(cell.spread)}}}" if cell.spread else ""
    return value + r"$^\dagger$" * cell.is_near_floor + spread


def _number(number: str) -> str:
    return escape(number.replace("-", "−").replace("inf", "∞"))
