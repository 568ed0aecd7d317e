"""Reading what a program costs from the text that XLA has compiled for a GPU."""

import collections
import math
import re

_COLLECTIVE = re.compile(r"= (.*?) (all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)(-start)?\(")
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]")
_COMPUTATION = re.compile(r"^(ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_INSTRUCTION = re.compile(r"^\s*(?:ROOT )?%(\S+) = (.*?[)}\]]) ([a-z-]+)\((.*?)\)(.*)", re.MULTILINE)
_LAUNCHES = ("fusion", "custom-call", "copy", "sort", "scatter")


def _sizes(arrays: str) -> list[int]:
    return [
        int(bits or 8) // 8 * math.prod(map(int, filter(None, shape.split(","))))
        for bits, shape in _ARRAY.findall(arrays)
    ]


def launches(program: str, steps: int) -> dict[str, float]:
    """Returns the launches in all and for sampling, and the GB that they write, per step of a call with `steps`.

    A loop counts as often as it turns. The only one whose length the compiler does not know is that over the steps.
    """
    bodies = {"" if entry else name: body for entry, name, body in _COMPUTATION.findall(program)}
    found: dict[str, float] = collections.defaultdict(float)

    def visit(computation: str, times: float, sampling: bool) -> None:
        for _, result, kind, _, rest in _INSTRUCTION.findall(bodies[computation]):
            samples = sampling or "jit(_sample)" in rest
            if kind in _LAUNCHES:
                found["launches"] += times
                found["sampling_launches"] += times * samples
                in_place = "dynamic_update_slice" in rest or "dynamic-update-slice" in rest
                found["gb_written"] += 0 if in_place else times * sum(_sizes(result)) / 1e9
            turns = re.search(r'known_trip_count":\{"n":"(\d+)', rest)
            for inner in re.findall(r"(?:body|to_apply|calls)=%([\w.-]+)", rest) if kind in ("while", "call") else []:
                visit(inner, times * (1 if kind == "call" else int(turns[1]) if turns else steps), samples)

    visit("", 1 / steps, False)
    return dict(found)


def traffic(program: str, devices: int) -> dict[str, dict[str, float]]:
    """By kind of collective in compiled HLO text: how many, and the MB that each device sends if they run as rings.

    Each counts once, so one inside a loop of the step, as with `train.accumulate`, is undercounted.
    """
    found: dict[str, dict[str, float]] = collections.defaultdict(lambda: {"count": 0, "sent_mb": 0})
    for result, kind, is_start in _COLLECTIVE.findall(program):
        sizes = _sizes(result)
        # The start of an asynchronous one lists its operands before its results.
        size = sum(sizes[len(sizes) // 2 :] if is_start else sizes)
        passes = {"all-reduce": 2, "reduce-scatter": devices}.get(kind, 1)
        found[kind]["count"] += 1
        found[kind]["sent_mb"] += passes * size * (devices - 1) / devices / 1e6
    return dict(found)
