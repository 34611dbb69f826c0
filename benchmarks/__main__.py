"""Runs the cases and prints their tables. `--write` also puts them in docs/benchmark.md."""

import argparse
import re
import resource

from benchmarks import cases
from benchmarks.rig import ROOT

PAGE = ROOT / "docs" / "benchmark.md"


def chart(rates):
    """Bars on a linear scale. nginx would flatten the rest, so its bar is cut short."""
    top = max(rate for name, rate in rates.items() if name != "nginx") * 1.15
    marks = ['<text x="16" y="26" font-weight="600">Searches per second on one core</text>']
    for row, (name, rate) in enumerate(sorted(rates.items(), key=lambda item: item[1])):
        y, width = 44 + row * 30, min(rate / top, 1) * 340
        colour = "#0f766e" if " on " in name else "#9aa8b0"
        label = f"{rate:,.0f}" + (" (bar cut short)" if rate > top else "")
        marks.append(f'<text x="190" y="{y + 15}" text-anchor="end">{name}</text>')
        marks.append(
            f'<rect x="200" y="{y}" width="{width:.0f}" height="20" rx="3" fill="{colour}"/>'
        )
        marks.append(f'<text x="{208 + width:.0f}" y="{y + 15}">{label}</text>')
    size = f'width="720" height="{55 + 30 * len(rates)}"'
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} fill="#16222a"',
        ' font-family="system-ui, sans-serif" font-size="14">',
        f'<rect {size} rx="8" fill="#fff"/>',
        *marks,
        "</svg>\n",
    ])  # fmt: skip


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases.CASES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=4)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    if set(arguments.cases) - set(cases.CASES):
        parser.error(f"the cases are {', '.join(cases.CASES)}")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 16_384), most))

    for name in arguments.cases or cases.CASES:
        heading = f"### {cases.CASES[name][0]}\n\n"
        table = "| Case | Measured | Compared |\n|---|---|---|\n"
        for row in cases.run(name, arguments.rounds, arguments.seconds):
            table += f"| {' | '.join(row)} |\n"
        print(heading + table, flush=True)
        if arguments.write:
            old_table = rf"(?<={re.escape(heading)})(?:\|.*\n)*"
            PAGE.write_text(re.sub(old_table, table, PAGE.read_text()))
    if arguments.write and cases.rates:
        PAGE.with_suffix(".svg").write_text(chart(cases.rates))


main()
