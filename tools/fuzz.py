"""Feed mo mutated inputs. Each must end in a verified result or a clean refusal, soon and in little memory.

    python -m tools.fuzz --seconds 600           # every kind of input
    python -m tools.fuzz structure --node_cases  # start from ONNX's node cases, which hold every op
    python -m tools.fuzz snapshots --only 1234   # repeat one case, and leave its files in the working folder

A case depends on its kind and number alone. Cases run in a child process, so a crash or a hang is a finding too.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import itertools
import json
import logging
import multiprocessing
import re
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from random import Random
from typing import Any

import onnx

import mo
from mo.errors import MismatchError, MoError
from tools.fuzzing import seeds
from tools.fuzzing.mutations import mutated_bytes, mutated_document, mutated_model, mutated_text

Call = tuple[Path, dict[str, Any]]
Models = Sequence[onnx.ModelProto]

_ROOT = Path(__file__).parents[1]
_PATIENCE = 120  # seconds for one case; verification may search for inputs for half of that
_MEMORY = 3 << 30


def _model_file(folder: Path, content: bytes) -> Path:
    (path := folder / "case.onnx").write_bytes(content)
    return path


def _bytes(random: Random, folder: Path, models: Models) -> Call:
    return _model_file(folder, mutated_bytes(random, random.choice(models).SerializeToString())), {}


def _structure(random: Random, folder: Path, models: Models) -> Call:
    flags = random.choice(({}, {}, {}, {"backend": "ir"}))
    return _model_file(folder, mutated_model(random, random.choice(models)).SerializeToString()), flags


def _flags(random: Random, folder: Path, models: Models) -> Call:
    name, other = random.sample(sorted(seeds.FLAGS), 2)
    flags = {name: mutated_text(random, random.choice(seeds.FLAGS[name]))}
    if random.random() < 0.3:
        flags[other] = random.choice(seeds.FLAGS[other])
    return _model_file(folder, seeds.photo().SerializeToString()), flags


def _snapshots(random: Random, folder: Path, models: Models) -> Call:
    text, weights = _snapshot_of(random.choice(models).SerializeToString())
    (folder / "case.bin").write_bytes(weights if random.random() < 0.98 else mutated_bytes(random, weights))
    content = mutated_document(random, text).encode() if random.random() < 0.9 else mutated_bytes(random, text.encode())
    (path := folder / "case.xml").write_bytes(content)
    return path, {}


@functools.lru_cache(64)
def _snapshot_of(model: bytes) -> tuple[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "seed.xml"
        mo.convert_model(onnx.ModelProto.FromString(model), output_dir=path, no_verify=True)
        return path.read_text(encoding="utf-8"), path.with_suffix(".bin").read_bytes()


def _configs(random: Random, folder: Path, models: Models) -> Call:
    text = json.dumps(random.sample(seeds.CONFIGS, random.choice((1, 1, 2))), indent=1)
    content = mutated_document(random, text).encode() if random.random() < 0.9 else mutated_bytes(random, text.encode())
    (path := folder / "case.json").write_bytes(content)
    # A config may change what the model computes, so there is no right result to compare with.
    return _model_file(folder, seeds.photo().SerializeToString()), {"transformations_config": path, "no_verify": True}


KINDS: dict[str, Callable[[Random, Path, Models], Call]] = {
    "bytes": _bytes,
    "structure": _structure,
    "flags": _flags,
    "snapshots": _snapshots,
    "configs": _configs,
}


def run_case(kind: str, number: int, folder: Path, models: Models | None = None, verify: bool = True) -> str:
    """How it ended: "refused", or verification's status. Anything else is raised."""
    source, flags = KINDS[kind](Random(f"{kind} {number}"), folder, models or seeds.models())
    flags.setdefault("no_verify", not verify)
    try:
        return mo.convert_model(source, output_dir=folder, model_name="result", **flags).report["verification"][
            "status"
        ]
    except MismatchError as error:
        if "tolerance" in flags:  # it may now be zero
            return "refused"
        add_note(error, f"flags: {flags}")
        raise
    except MoError as error:
        if re.search(r"failed.*: \w+Error", str(error)):  # an exception in a bundled extension
            raise
        return "refused"
    except Exception as error:
        add_note(error, f"flags: {flags}")
        raise


def add_note(error: BaseException, note: str) -> None:
    """Python 3.10 has no method for it."""
    vars(error).setdefault("__notes__", []).append(note)


def _models(from_node_cases: bool) -> Models:
    if not from_node_cases:
        return seeds.models()
    from tools.node_cases import node_cases

    by_op: dict[str, list[onnx.ModelProto]] = {}
    for case in node_cases():
        graph = case.model.graph
        if len(graph.node) < 5 and case.model.ByteSize() < 20_000:
            by_op.setdefault(graph.node[-1].op_type, []).append(case.model)
            if all(info.type.HasField("tensor_type") for info in graph.input):  # with constant inputs, it folds
                constant = onnx.ModelProto.FromString(case.model.SerializeToString())
                constant.graph.initializer.extend(
                    onnx.numpy_helper.from_array(x, name) for name, x in case.feeds.items()
                )
                del constant.graph.input[:]
                by_op[graph.node[-1].op_type].append(constant)
    # Some ops have a hundred cases, and would take most of the time.
    return [model for models in by_op.values() for model in Random(0).sample(models, min(len(models), 12))]


def _work(kinds: Sequence[str], start: int, models: Models, verify: bool, pipe: Connection) -> None:
    logging.disable()
    with contextlib.suppress(ImportError, ValueError):  # not every system can limit memory
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    with tempfile.TemporaryDirectory() as folder:
        for number in itertools.count(start):
            try:
                pipe.send((run_case(kinds[number % len(kinds)], number, Path(folder), models, verify), None))
            except Exception as error:
                frames = [
                    x for x in traceback.extract_tb(error.__traceback__) if Path(x.filename).is_relative_to(_ROOT)
                ]
                place = (
                    f"{type(error).__name__} at {'/'.join(Path(frames[-1].filename).parts[-3:])}:{frames[-1].lineno}"
                )
                detail = " ".join([str(error), *getattr(error, "__notes__", ())]).replace("\n", " ")[:400]
                pipe.send((place + (f" {number}" if isinstance(error, MoError) else ""), detail))
            if pipe.poll():
                return


def search(kinds: Sequence[str], number: int, seconds: float, models: Models, verify: bool = True) -> bool:
    """Print each distinct finding once, then a count of the endings. Say whether there was a finding."""
    deadline, endings, found = time.monotonic() + seconds, dict[str, int](), False
    while time.monotonic() < deadline:
        ours, theirs = multiprocessing.Pipe()
        # A fork would inherit the locks of a runtime whose threads it lacks.
        child = multiprocessing.get_context("spawn").Process(target=_work, args=(kinds, number, models, verify, theirs))
        child.start()
        theirs.close()
        is_alive = True
        while is_alive and time.monotonic() < deadline:
            try:
                ending, detail = ours.recv() if (is_alive := ours.poll(_PATIENCE)) else (f"hang {number}", "")
            except EOFError:
                is_alive, ending, detail = False, f"crash {number}", ""
            if detail is not None and ending not in endings:
                print(f"{kinds[number % len(kinds)]} --only {number}: {ending}: {detail}", flush=True)
                found = True
            endings[ending] = endings.get(ending, 0) + 1
            number += 1
        if is_alive:
            ours.send("stop")
            child.join(_PATIENCE)
        child.kill()
    print(sum(endings.values()), "cases:", {key: count for key, count in endings.items() if count > 1})
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"any of {', '.join(KINDS)}; by default all")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--start", type=int, default=0, help="the first case's number")
    parser.add_argument("--only", type=int)
    parser.add_argument("--node_cases", action="store_true")
    parser.add_argument("--no_verify", action="store_true", help="try more cases, and look only for failures")
    arguments = parser.parse_args()
    kinds, models = arguments.kinds or list(KINDS), _models(arguments.node_cases)
    if arguments.only is not None:
        print(run_case(kinds[0], arguments.only, Path(), models))
        return 0
    return search(kinds, arguments.start, arguments.seconds, models, not arguments.no_verify)


if __name__ == "__main__":
    sys.exit(main())
