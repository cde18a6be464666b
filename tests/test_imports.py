"""The folders are layers, and imports point only down through them."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import networkx
import onnx

import mo
import mo.patterns
from tests.support import parse

ROOT = Path(__file__).parent.parent

# From the top down. The parts of one layer do not import each other.
LAYERS = [
    {"__main__"},
    {"__init__", "patterns", "testing", "cli"},
    {"driver"},
    {"report"},
    {"back"},
    {"verify"},
    {"quantize", "precision"},
    {"tune"},
    {"measure"},
    {"front", "middle", "export"},
    {"transform"},
    {"ops"},
    {"graph", "options"},
    {"errors", "version"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}
PUBLIC_MODULES = {"mo": mo, "mo.patterns": mo.patterns}


def imports(path):
    """Each import of the package, wherever in the file, as its module and the name taken from that, if any."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names if alias.name.split(".")[0] == "mo")
        elif isinstance(node, ast.ImportFrom):
            assert not node.level or "extensions" in path.relative_to(ROOT).parts[:1], f"{path} has a relative import"
            if not node.level and node.module.split(".")[0] == "mo":
                yield from ((node.module, alias.name) for alias in node.names)


def part_named(module, name):
    part = [*module.split("."), name][1]
    return part if part in DEPTH else "__init__"


def test_every_part_has_its_layer():
    parts = {path.relative_to(ROOT / "mo").parts[0].removesuffix(".py") for path in (ROOT / "mo").rglob("*.py")}
    assert parts == set(DEPTH)


def test_imports_point_down():
    upward = set()
    for path in (ROOT / "mo").rglob("*.py"):
        own = path.relative_to(ROOT / "mo").parts[0].removesuffix(".py")
        for module, name in imports(path):
            if (other := part_named(module, name)) != own and DEPTH[other] <= DEPTH[own]:
                upward.add(f"{path.relative_to(ROOT)} imports {module}")
    assert upward == set()


def running_nodes(node):
    """All of a syntax tree but what only a type checker reads."""
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from running_nodes(child)


def test_no_modules_import_each_other_in_a_circle():
    paths = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in (ROOT / "mo").rglob("*.py")}
    paths = {module.removesuffix(".__init__"): path for module, path in paths.items()}
    needs = networkx.DiGraph(
        (module, inner if (inner := f"{node.module}.{alias.name}") in paths else node.module)
        for module, path in paths.items()
        for node in running_nodes(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    )
    # A Graph loads these two only when it is asked to show itself.
    needs.remove_edges_from([("mo.graph.graph", "mo.graph.printer"), ("mo.graph.graph", "mo.graph.view")])
    assert list(networkx.simple_cycles(needs)) == []


def test_only_one_file_imports_onnxruntime():
    importing = re.compile(r"^ *(import|from) onnxruntime", re.MULTILINE)
    files = [path for folder in ("mo", "extensions") for path in (ROOT / folder).rglob("*.py")]
    assert [path for path in files if importing.search(path.read_text())] == [ROOT / "mo/measure/runtime/worker.py"]


def test_extensions_import_only_the_public_api():
    private, seen = set(), 0
    for path in (ROOT / "extensions").rglob("*.py"):
        for module, name in imports(path):
            seen += 1
            is_public = module in PUBLIC_MODULES and name in (None, *PUBLIC_MODULES[module].__all__)
            if not is_public and f"{module}.{name}" not in PUBLIC_MODULES:
                private.add(f"{path.relative_to(ROOT)} imports {name or 'all'} from {module}")
    assert seen
    assert private == set()


def test_a_compile_without_verifying_imports_neither_the_verifier_nor_the_quantizer(tmp_path):
    onnx.save(parse("g (float[2] x) => (y) { y = Relu(x) }"), tmp_path / "m.onnx")
    program = "import sys, mo.cli.main as command; command.main(['m.onnx', '--no_verify']); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).split())
    assert (tmp_path / "m.opt.onnx").exists()
    assert modules.isdisjoint({"mo.measure.inputs", "mo.measure.session", "mo.front.snapshot.reader"})
    assert modules.isdisjoint({"mo.quantize.layers", "mo.quantize.result", "mo.tune.result", "mo.back.snapshot.writer"})
    assert modules.isdisjoint(
        {"mo.verify.check", "mo.quantize.selection", "mo.driver.compare", "mo.driver.inspection", "networkx"}
    )
