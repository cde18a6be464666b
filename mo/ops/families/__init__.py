"""The built-in ops. Importing a family's file defines its records."""

from __future__ import annotations

import importlib
import pkgutil

from mo.ops.record import Trait, types_with

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")

# For the roots of rules, and other places that need types where there is no op to ask.
UNARY = types_with(Trait.UNARY)
BROADCASTING = types_with(Trait.BROADCASTING)
REDUCTIONS = types_with(Trait.REDUCTION)
RESHAPES = types_with(Trait.RESHAPE)
SOFTMAXES = types_with(Trait.SOFTMAX)
RANDOM = types_with(Trait.RANDOM)
