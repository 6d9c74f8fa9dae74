"""Figures, and the Markdown that they are printed as."""

import os
import platform
import re
import statistics
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil

from recallq.dev.kafka_install import kafka_jars
from recallq.dev.redis_server import redis_program

_LIBRARIES = ("numpy", "numba", "scipy", "aiokafka", "faust-streaming", "redis", "ebisu")


class Figure(NamedTuple):
    """Repeated measurements, shown as their median and their range."""

    values: list[float]
    unit: str

    @property
    def median(self):
        return statistics.median(self.values)

    def __str__(self):
        spread = f" ({number(min(self.values))} to {number(max(self.values))})"
        return f"{number(self.median)} {self.unit}{spread if len(self.values) > 1 else ''}"


class Row(NamedTuple):
    """`cells` has one for each checkout, or just one for what does not depend on a checkout."""

    measure: str
    cells: list


class Table:
    """A column for each checkout and, if there are two, the ratio of their medians."""

    def __init__(self, checkouts):
        self._headings = ["Measure", *map(str, checkouts)]
        if len(checkouts) == 2:
            self._headings.append("Ratio")

    def header(self):
        return f"{_line(self._headings)}\n{'|---' * len(self._headings)}|"

    def line(self, row):
        cells = [row.measure, *row.cells]
        medians = [getattr(cell, "median", None) for cell in row.cells]
        if len(medians) == 2 and all(medians):
            cells.append(number(medians[0] / medians[1]))
        blanks = [""] * (len(self._headings) - len(cells))
        return _line(cells + blanks)


def _line(cells):
    return f"| {' | '.join(map(str, cells))} |"


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def ratios(figures, bases):
    """The cells that give each figure's median as a multiple of its base's."""
    pairs = zip(figures, bases, strict=True)
    return [f"{number(figure.median / base.median)} times" for figure, base in pairs]


def describe_machine(requirements):
    banner = subprocess.run([redis_program(), "--version"], capture_output=True, text=True).stdout
    kafka = next(kafka_jars().glob("kafka_*.jar")).stem.partition("-")[2]
    quix = re.search(r"quixstreams==(\S+)", requirements.read_text())[1]
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    redis = re.search(r"v=(\S+)", banner)[1]
    return (
        f"- Hardware: {_processor()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; {platform.system()} "
        f"{platform.machine()}; load average {os.getloadavg()[0]:.1f} at the start\n"
        f"- Servers, on loopback: Kafka {kafka}; Redis {redis}, without persistence\n"
        f"- Python {platform.python_version()}: {libraries}, quixstreams {quix}"
    )


def _processor():
    info = Path("/proc/cpuinfo")
    name = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return name[1] if name else platform.processor()
