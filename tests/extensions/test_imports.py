import ast
import sys
from pathlib import Path

import pytest

import mo
import mo.patterns

PUBLIC = {"mo": mo.__all__, "mo.patterns": mo.patterns.__all__}
FOLDER = Path(__file__).parents[2] / "extensions"


@pytest.mark.parametrize("file", sorted(FOLDER.rglob("*.py")), ids=lambda file: str(file.relative_to(FOLDER)))
def test_a_bundled_extension_uses_only_the_public_api(file):
    others = {"numpy", *sys.stdlib_module_names}
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            assert all(each.name in PUBLIC or each.name.partition(".")[0] in others for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level and node.module.partition(".")[0] not in others:
            assert {each.name for each in node.names} <= set(PUBLIC.get(node.module, ()))
        elif isinstance(node, ast.Attribute):
            assert node.attr in mo.__all__ or getattr(node.value, "id", None) != "mo"
