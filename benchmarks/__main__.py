"""Runs the cases and prints their tables. `--write` also puts them in docs/benchmark.md."""

import argparse
import platform
import re
import resource
from pathlib import Path

from benchmarks import cases
from benchmarks.rig import ROOT

PAGE = ROOT / "docs" / "benchmark.md"
FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)


def chart(rates):
    """Bars on a linear scale. nginx would flatten the rest, so its bar is cut short."""
    top = max(rate for name, rate in rates.items() if name != "nginx") * 1.15
    marks = ['<text x="16" y="26" font-weight="600">Searches per second on one core</text>']
    for row, (name, rate) in enumerate(sorted(rates.items(), key=lambda item: item[1])):
        y, width = 44 + row * 30, min(rate / top, 1) * 340
        colour = "#0f766e" if "serpgate" in name else "#9aa8b0"
        label = f"{rate:,.0f}" + (" (bar cut short)" if rate > top else "")
        marks.append(f'<text x="190" y="{y + 15}" text-anchor="end">{name}</text>')
        marks.append(
            f'<rect x="200" y="{y}" width="{width:.0f}" height="20" rx="3" fill="{colour}"/>'
        )
        marks.append(f'<text x="{208 + width:.0f}" y="{y + 15}">{label}</text>')
    return "\n".join([
        '<svg xmlns="http://www.w3.org/2000/svg" width="720" height="205" fill="#16222a"',
        ' font-family="system-ui, sans-serif" font-size="14">',
        '<rect width="720" height="205" rx="8" fill="#fff"/>',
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
    if set(arguments.cases) - set(cases.CASES) or (arguments.write and arguments.cases):
        parser.error(f"name some of {', '.join(cases.CASES)}; or none, to --write them all")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 16_384), most))

    lines = []

    def say(line):
        lines.append(line)
        print(line, flush=True)

    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    say(f"{processor[1] if processor else platform.machine()}, Python {platform.python_version()}.")
    for name in arguments.cases or cases.CASES:
        say(f"\n### {cases.CASES[name][0]}\n\n| Case | Measured | Compared |\n|---|---|---|")
        for row in cases.run(name, arguments.rounds, arguments.seconds):
            say(f"| {' | '.join(row)} |")
    if arguments.write:
        PAGE.write_text(FIGURES.sub(lambda _: "\n".join(lines) + "\n", PAGE.read_text()))
        PAGE.with_suffix(".svg").write_text(chart(cases.rates))


main()
