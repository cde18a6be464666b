"""The executables that ONNX Runtime runs on the CPU: a file, an edited proto, and a graph of the IR."""

from __future__ import annotations

import abc
import contextlib
import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mo.errors import MoError
from mo.export.writer import write_onnx
from mo.graph import Model
from mo.measure.executable import Executable
from mo.measure.foreign_ops import ForeignOps
from mo.measure.instrumentation import Instrumentation
from mo.measure.runtime import CannotRun, Values
from mo.measure.runtime.scratch import scratch_file, written_to_scratch
from mo.measure.session import Session
from mo.measure.weightless import WeightlessProto, rename_tensors
from mo.ops.record import OpRecord

if TYPE_CHECKING:
    from typing_extensions import Self

_MAX_SESSIONS = 3  # of one model, each with other instrumentation
_LARGE_WEIGHTS = 256 << 20  # bytes. Each session maps them anew, so from here on only one is kept.


class _CachedSession(NamedTuple):
    session: Session
    feed_size: int  # the elements in the feed that it was loaded for


class OnnxExecutable(Executable):
    """Loading takes longer than running, so it keeps the sessions that were used last. Dropping one unloads it.

    The runtime's own optimizer is off, so that what runs is what was written, except in `as_deployed()`.
    """

    def __init__(self, definitions: Mapping[str, OpRecord] | None = None) -> None:
        """`definitions` are those of extensions, by which the ops that the runtime lacks are run in Python."""
        self._definitions = definitions or {}
        self._is_optimized = False
        self._timed_threads = 0
        self._reset()

    def _reset(self) -> None:
        self._files = contextlib.ExitStack()
        self._model: WeightlessProto | None = None
        self._foreign_ops: ForeignOps | None = None
        self._sessions: dict[Instrumentation | None, _CachedSession] = {}

    @abc.abstractmethod
    def _open(self) -> AbstractContextManager[Path | WeightlessProto]:
        """The model as ONNX, for as long as it is loaded."""

    @property
    def model(self) -> WeightlessProto:
        """Leave it as it is. To run an edited copy, give that to a `ProtoExecutable`."""
        if self._model is None:
            opened = self._files.enter_context(self._open())
            if isinstance(opened, Path):
                opened = WeightlessProto.of(opened)
                opened.point_at_weights()
            self._model = opened
        return self._model

    @property
    def foreign_ops(self) -> ForeignOps:
        if self._foreign_ops is None:
            self._foreign_ops = ForeignOps(self.model, self._definitions)
        return self._foreign_ops

    @property
    def file(self) -> Path | None:
        """The file that holds just this model, if there is one."""
        return self.model.path

    def load(self, instrumentation: Instrumentation | None = None) -> None:
        if instrumentation not in self._sessions:
            self._evict_if_full()
            self._remember(instrumentation, _CachedSession(self._new_session(instrumentation), 0))

    def run(self, feed: Values, outputs: Sequence[str] | None = None) -> Values:
        self.load()
        session = self._sessions[None].session
        return session.run(feed, session.outputs if outputs is None else outputs)

    def trace(self, feed: Values, instrumentation: Instrumentation) -> Values:
        """If the runtime refuses the instrumented model, it is run with no debug outputs, and so shows less.

        To have that refusal raised instead, call `load(instrumentation)` first.
        """
        feed_size = sum(getattr(value, "size", 0) for value in feed.values())
        loaded = self._reusable(instrumentation, feed_size)
        if loaded is None:
            self._evict_if_full()
            loaded, cached = instrumentation, _CachedSession(self._new_session_or_unprobed(instrumentation), feed_size)
        else:
            cached = self._sessions.pop(loaded)
        self._remember(loaded, cached)
        surplus = set(loaded.debug_outputs).difference(instrumentation.debug_outputs, cached.session.outputs)
        return cached.session.run(feed, [name for name in cached.session.computable if name not in surplus])

    def time(self, feed: Values, runs: int) -> list[float]:
        """Timed beside the runtime, so that passing the tensors between processes does not count."""
        self.load()
        return self._sessions[None].session.time(feed, runs)

    def as_deployed(self) -> Self:
        deployed = copy.copy(self)
        deployed._reset()
        deployed._is_optimized = True
        return deployed

    def for_timing(self, threads: int) -> Self:
        timed = self.as_deployed()
        timed._timed_threads = threads
        return timed

    def kernel_times(self, feed: Values) -> dict[str, float]:
        self.load()
        return self._sessions[None].session.kernel_times(feed)

    def executed_nodes(self, feed: Values) -> set[str]:
        self.load()
        return self._sessions[None].session.executed_nodes(feed)

    def close(self) -> None:
        self._sessions.clear()
        self._files.close()
        self._reset()

    def _reusable(self, requested: Instrumentation, feed_size: int) -> Instrumentation | None:
        """A session with more debug outputs serves too, unless larger inputs would make those fill the memory."""
        if requested in self._sessions:
            return requested
        for loaded, cached in self._sessions.items():
            if loaded is None or dataclasses.replace(loaded, debug_outputs=requested.debug_outputs) != requested:
                continue
            if set(loaded.debug_outputs).issuperset(requested.debug_outputs) and feed_size <= 2 * cached.feed_size:
                return loaded
        return None

    def _evict_if_full(self) -> None:
        if len(self._sessions) == (1 if self.model.weights_size > _LARGE_WEIGHTS else _MAX_SESSIONS):
            del self._sessions[next(iter(self._sessions))]

    def _remember(self, instrumentation: Instrumentation | None, cached: _CachedSession) -> None:
        self._evict_if_full()
        self._sessions[instrumentation] = cached

    def _new_session(self, instrumentation: Instrumentation | None) -> Session:
        return Session(
            self.model, instrumentation, self.foreign_ops, self.file, self._is_optimized, self._timed_threads
        )

    def _new_session_or_unprobed(self, instrumentation: Instrumentation) -> Session:
        try:
            return self._new_session(instrumentation)
        except CannotRun as refusal:
            unprobed = dataclasses.replace(instrumentation, debug_outputs=(), range_probes=(), coverage_probes=False)
            if unprobed == instrumentation or refusal.is_crash:
                raise
            return self._new_session(unprobed)


class FileExecutable(OnnxExecutable):
    def __init__(self, path: Path, definitions: Mapping[str, OpRecord] | None = None) -> None:
        super().__init__(definitions)
        self._path = path

    def _open(self) -> AbstractContextManager[Path]:
        return contextlib.nullcontext(self._path)


class ProtoExecutable(OnnxExecutable):
    """The proto may be edited until it is first loaded."""

    def __init__(self, proto: WeightlessProto, definitions: Mapping[str, OpRecord] | None = None) -> None:
        super().__init__(definitions)
        self._proto = proto

    def _open(self) -> AbstractContextManager[WeightlessProto]:
        return contextlib.nullcontext(self._proto)

    @property
    def file(self) -> None:
        return None


class GraphExecutable(OnnxExecutable):
    """A model of the IR. The runtime maps its weights from the source's files, or else from a temporary file."""

    def __init__(self, model: Model, opset: int | None) -> None:
        super().__init__(model.definitions)
        self._ir, self._opset = model, opset

    def _open(self) -> AbstractContextManager[WeightlessProto]:
        def write(path: Path) -> WeightlessProto:
            with _unwritable_cannot_run():
                return WeightlessProto.of_graph(self._ir, self._opset, path, self._is_optimized)

        return written_to_scratch("weights.data", write)


class RenamedExecutable(OnnxExecutable):
    """A model that --rename gave `new_names`, under the old ones again."""

    def __init__(self, written: OnnxExecutable, new_names: Mapping[str, str]) -> None:
        super().__init__(written._definitions)
        self._written = written
        self._old_names = {new: old for old, new in new_names.items()}

    @contextlib.contextmanager
    def _open(self) -> Iterator[WeightlessProto]:
        with contextlib.closing(copy.copy(self._written)) as written:
            written._reset()
            model = written.model.copy()
            rename_tensors(model.proto.graph, self._old_names)
            yield model

    @property
    def file(self) -> None:
        return None


def temporary_onnx(model: Model, opset: int | None) -> AbstractContextManager[Path]:
    """CannotRun if the model has an op that ONNX lacks at that opset."""

    def write(path: Path) -> None:
        with _unwritable_cannot_run():
            write_onnx(model, opset, path)

    return scratch_file("model.onnx", write)


@contextlib.contextmanager
def _unwritable_cannot_run() -> Iterator[None]:
    try:
        yield
    except MoError as error:
        raise CannotRun.because_of(error) from error
