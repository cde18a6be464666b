"""--timing_cache for --tune: a JSON file of decisions, each under a digest of all that its timings depended on."""

from __future__ import annotations

import hashlib
import json
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mo.errors import UsageError
from mo.graph import Data, Graph, Model, Tensor, dims
from mo.measure.runtime import Values
from mo.measure.runtime.onnx_runtime import runtime_version
from mo.measure.timing_inputs import shapes_of
from mo.transform import Context
from mo.tune.result import Decision

FORMAT = 1  # grows when a key goes or changes its meaning
_KIND = "mo timing cache"
_CPU_FIELDS = ("model name", "cpu family", "model", "CPU implementer", "CPU part")
_MOST_INTEGERS = 16  # a constant of so few is axes, pads or sizes, and so part of the structure


def cache_key(context: Context, rewritten: Model, offered: Mapping[str, int], feeds: Sequence[Values]) -> str:
    """Digests of the model, the machine and the rest, joined by "-". No tensor's name counts, nor any weight's value.

    `rewritten` has every tunable transform applied, so that the key changes when a rule is edited to write other ops.
    """
    options = context.options
    model = list(_structure(context.model.graph))
    machine = _cpu_name(), context.channel_block_size, runtime_version()
    sizes = [sorted(shapes_of(feed)) for feed in feeds]
    settings = options.threads, options.backend, context.target_opset, sizes
    rest = settings, sorted(offered.items()), list(_structure(rewritten.graph))
    return "-".join(hashlib.sha256(repr(part).encode()).hexdigest()[:24] for part in (model, machine, rest))


def is_only_for_other_machines(key: str, stored_keys: Iterable[str]) -> bool:
    """Whether the model of `key` has been tuned before, but never with this CPU and runtime."""
    model, machine, _ = key.split("-")
    of_model = [each for each in stored_keys if each.startswith(f"{model}-")]
    return bool(of_model) and not any(each.startswith(f"{model}-{machine}-") for each in of_model)


def read_cache(path: Path) -> dict[str, Decision]:
    """A file that is no such cache is refused, and so never written over."""

    def refusal(cause: str) -> UsageError:
        return UsageError(f"--timing_cache: cannot use '{path}': {cause}\n  Name a new file.")

    try:
        content = path.read_bytes() if path.exists() else b""
    except OSError as error:
        raise refusal(error.strerror or str(error)) from error
    if not content.strip():
        return {}
    try:
        stored = json.loads(content)
        if stored["kind"] != _KIND:
            raise ValueError
        if stored["format"] != FORMAT:
            raise refusal(f"it has format {stored['format']}, and this release of mo reads format {FORMAT}")
        return {key: _decision(entry) for key, entry in stored["decisions"].items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise refusal("it is no timing cache of --tune, or is damaged") from None


def cache_text(decisions: Mapping[str, Decision]) -> str:
    entries = {key: _entry(decision) for key, decision in decisions.items()}
    return json.dumps({"kind": _KIND, "format": FORMAT, "decisions": entries}, indent=1, sort_keys=True) + "\n"


def _entry(decision: Decision) -> dict[str, Any]:
    kept = {
        name: {"except": sorted(groups), "ratio": decision.ratios.get(name)}
        for name, groups in decision.choices.items()
    }
    entry = {"kept": kept, "ratio": decision.ratio, "noise": decision.noise, "complete": decision.is_complete}
    if decision.integer_slowdown != 1:
        entry["integer_slowdown"] = decision.integer_slowdown
    return entry


def _decision(entry: Mapping[str, Any]) -> Decision:
    kept = entry["kept"]
    choices = {name: frozenset(map(str, each["except"])) for name, each in kept.items()}
    ratios = {name: float(each["ratio"]) for name, each in kept.items() if each["ratio"] is not None}
    slowdown = float(entry.get("integer_slowdown", 1))
    return Decision(choices, ratios, float(entry["ratio"]), float(entry["noise"]), bool(entry["complete"]), slowdown)


def _structure(graph: Graph) -> Iterator[object]:
    numbers: dict[Data, int] = {}

    def described(data: Data) -> tuple[object, ...]:
        is_argument = data.tensor and data.tensor.dtype.is_integer and data.tensor.size <= _MOST_INTEGERS
        sizes = [dims.static((size,)) for size in data.shape or ()]
        number = None if data.is_constant else numbers.setdefault(data, len(numbers))
        return number, str(data.dtype), sizes, data.ints if is_argument else None

    for op in (*graph.walk(), *graph.outputs):
        attributes = sorted((name, x) for name, x in op.attrs.items() if not isinstance(x, Graph | Tensor))
        yield op.type, attributes, [described(data) for data in (*op.inputs, *op.outputs)]


def _cpu_name() -> str:
    """On Linux, `platform` gives only the architecture."""
    try:
        first_core = Path("/proc/cpuinfo").read_text(errors="replace").partition("\n\n")[0]
    except OSError:
        return f"{platform.machine()} {platform.processor()}"
    return "\n".join(line for line in first_core.splitlines() if line.partition(":")[0].strip() in _CPU_FIELDS)
