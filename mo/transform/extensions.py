"""Finding extensions: in installed packages, in the files and folders that the user names, and as objects."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import inspect
import itertools
import pkgutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from mo.errors import MoError, UsageError, did_you_mean
from mo.ops.record import OpRecord
from mo.transform.config.rules import ConfigRule
from mo.transform.definitions import OpDefinition
from mo.transform.extension_errors import guarded, located, with_ops_checked
from mo.transform.transforms import PHASES, GraphTransform, Phase, Rule

ENTRY_POINTS = "mo.extensions"
_BUNDLED = "mo_extensions."

Extension = Rule | GraphTransform | OpDefinition | ConfigRule
_Found = dict[Extension, Phase | None]  # each with the phase that its folder is named for
_serials = itertools.count()


@dataclass
class Extensions:
    """The extensions of one compile."""

    transforms: list[Rule | GraphTransform] = field(default_factory=list)
    definitions: dict[str, OpRecord] = field(default_factory=dict)
    config_rules: dict[str, ConfigRule] = field(default_factory=dict)  # by the id of their entries
    users_own: set[str] = field(default_factory=set)  # the names of the transforms that were not merely installed


def load_extensions(given: Iterable[Any] = ()) -> Extensions:
    """The installed extensions and the `given` ones. Of two for one op or one config id, the later holds."""
    installed = _all_installed(tuple(sys.path))
    users = dict(pair for each in given for pair in _load_given(each).items())
    found = Extensions()
    for each, phase in (installed | users).items():
        if isinstance(each, OpDefinition):
            callbacks = {name: value for name, value in vars(each).items() if callable(value)}
            safe: dict[str, Any] = {
                name: guarded(value, f"the {name} of {each.type}") for name, value in callbacks.items()
            }
            found.definitions[each.type] = dataclasses.replace(each, **safe).record()
            continue
        if isinstance(each, ConfigRule):
            function = guarded(with_ops_checked(each.function), "its rule", is_rule=True)
            found.config_rules[each.id] = dataclasses.replace(each, function=function)
            continue
        is_rule = isinstance(each, Rule)
        checked: Any = each.function
        if is_rule and each not in installed:
            checked = with_ops_checked(checked)
        changes: dict[str, Any] = {"function": guarded(checked, f"the extension '{each.name}'", is_rule)}
        changes["is_bundled"] = each in installed and str(each.function.__module__).startswith(_BUNDLED)
        changes["is_third_party"] = not changes["is_bundled"]
        if phase and not each.chose_phase:
            changes["phase"] = phase
        found.transforms.append(dataclasses.replace(each, **changes))
        if each not in installed:
            found.users_own.add(each.name)
    return found


def are_only_bundled_installed() -> bool:
    return all(f"{entry.module}." == _BUNDLED for entry in _entry_points(tuple(sys.path)))


@functools.lru_cache(maxsize=1)
def _entry_points(search_path: tuple[str, ...]) -> metadata.EntryPoints:
    """Searching takes longer than compiling a small model, so it is done again only when the path changes."""
    return metadata.entry_points(group=ENTRY_POINTS)


@functools.lru_cache(maxsize=1)
def _all_installed(search_path: tuple[str, ...]) -> _Found:
    found: _Found = {}
    for entry in _entry_points(search_path):
        with _loading(f"the installed extension '{entry.value}'"):
            found |= _extensions_in(entry.load())
    return found


def _load_given(each: Any) -> _Found:
    if not isinstance(each, Path):
        return _extensions_in(each)
    if not each.exists():
        beside = [path.name for path in each.parent.glob("*") if path.is_dir() or path.suffix == ".py"]
        raise UsageError(f"--extensions: there is no file or folder '{each}'.{did_you_mean(each.name, beside)}")
    if not each.is_dir() and each.suffix != ".py":
        raise UsageError(f"--extensions takes Python files and folders, and '{each}' is neither")
    with _loading(f"the extension '{each}'"):
        found = _from_path(each.resolve())
    if not found:
        raise UsageError(
            f"--extensions: '{each}' holds no rule, graph transform or op definition\n"
            "  `mo --new_extension NAME` writes one to start from."
        )
    return found


def _extensions_in(holder: Any) -> _Found:
    """An extension itself, or those in a module or in every module of a package."""
    if isinstance(holder, Extension):
        return {holder: None}
    if not isinstance(holder, ModuleType):
        name = getattr(holder, "__name__", repr(holder))
        raise UsageError(f"{name} is not an extension\n  Decorate a function with @mo.rule or @mo.graph_transform.")
    modules = [holder]
    for module in modules:
        for inner in pkgutil.iter_modules(getattr(module, "__path__", [])):
            if _is_source(inner.name):
                modules.append(importlib.import_module(f"{module.__name__}.{inner.name}"))
    return _in_modules(modules, Path(holder.__path__[0]) if hasattr(holder, "__path__") else None)


def _from_path(path: Path) -> _Found:
    """The folder becomes a package with a name of its own, so its files may import each other with `from . import`.

    It stays in `sys.modules`, since a module that is collected as garbage may lose what it wrote to an open file.
    """
    folder = path if path.is_dir() else path.parent
    files = [path.relative_to(folder)] if path.is_file() else list(_sources(folder))
    package = ModuleType(f"_mo_extension_{next(_serials)}")
    package.__path__ = [str(folder)]
    sys.modules[package.__name__] = package
    previous_setting = sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # cached bytecode can miss a quick edit
    importlib.invalidate_caches()
    try:
        if dotted := [file for file in files if "." in file.stem]:
            raise UsageError(f"Python cannot import '{dotted[0]}'\n  Take the dot out of its name.")
        names = [".".join((package.__name__, *file.with_suffix("").parts)) for file in files]
        return _in_modules([importlib.import_module(_package_if_init(name)) for name in names], folder)
    finally:
        sys.dont_write_bytecode = previous_setting


def _package_if_init(name: str) -> str:
    """A subfolder's `__init__.py` is its package. The top folder's is loaded as any other file is."""
    return name.removesuffix(".__init__") if name.count(".") > 1 else name


def _sources(folder: Path) -> Iterator[Path]:
    """The Python files in a folder, and at any depth in the subfolders that Model Optimizer's layout has."""
    nested = (file for name in ("ops", *PHASES) for file in sorted((folder / name).rglob("*.py")))
    for file in (*sorted(folder.glob("*.py")), *nested):
        relative = file.relative_to(folder)
        if all(map(_is_source, relative.with_suffix("").parts)):
            yield relative


def _is_source(name: str) -> bool:
    is_test = name.startswith("test_") or name.endswith("_test") or name in ("tests", "conftest")
    return not is_test and not name.startswith(".") and name not in ("setup", "__main__")


def _in_modules(modules: Iterable[ModuleType], root: Path | None) -> _Found:
    folders = {name: root / name for name in PHASES if root and (root / name).is_dir()}

    def phase(each: Extension) -> Phase | None:
        code = None if isinstance(each, OpDefinition) else getattr(inspect.unwrap(each.function), "__code__", None)
        inside = (name for name in folders if code and Path(code.co_filename).is_relative_to(folders[name]))
        return next(inside, None)

    values = (value for module in modules for value in vars(module).values())
    return {each: phase(each) for each in values if isinstance(each, Extension)}


@contextlib.contextmanager
def _loading(what: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        raise MoError(f"{what} cannot be loaded: {located(error)}") from error
