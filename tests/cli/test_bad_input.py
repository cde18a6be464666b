"""Each kind of bad input, through the command: a cause, a remedy, the exit status, and no file touched."""

import errno
import gzip
import io
import os
import pickle
import shlex
import signal
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from mo.cli.main import main
from mo.export import writer
from mo.graph import limits
from tests.deploying import photo
from tests.processes import needs_symbolic_links
from tests.support import parse

HEADER = '<ir_version: 10, opset_import: ["" : 18, "local" : 1]>'
FUNCTION = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
INVALID = "export it again"


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def refused(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder with an older result, and checks that it fails with these phrases."""
    monkeypatch.chdir(tmp_path)
    Path("out.onnx").write_text("older")
    Path("out.onnx.data").write_text("older data")

    def run(line, *phrases, status=1):
        before = files()
        assert main(shlex.split(line if " -o " in line else f"{line} -o out.onnx")) == status
        out, err = capsys.readouterr()
        assert (out, files()) == ("", before)
        assert err.startswith("error: " if status < 128 else "interrupted")
        assert len(err.splitlines()) <= 4
        assert [phrase for phrase in phrases if phrase not in err] == [], err

    return run


def saved(model, name="m.onnx", opset=17):
    Path(name).write_bytes(parse(model, opset).SerializeToString())
    return name


def weighted():
    return parse("g (float[3000] x) => (y) { y = Add(x, w) }", weights={"w": [3000]})


def zipped(*names):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(zipfile.ZipInfo(name), "content")
    return content.getvalue()


OTHER_FILES = {
    "empty": (b"", "an empty file", "download"),
    "truncated": (weighted().SerializeToString()[:5000], "cut short: it has 5,000 bytes", "download"),
    "zeros": (bytes(9000), "filled with zeros", "download"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 9\n", "LFS pointer", "git lfs pull"),
    "page": (b"\n<!DOCTYPE html>\n<html><head>", "a saved web page", "raw link"),
    "torch": (zipped("model/data.pkl", "model/data/0"), "a PyTorch checkpoint", "torch.onnx.export"),
    "old_torch": (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "PyTorch checkpoint", "torch.onnx.export"),
    "zip": (zipped("notes.txt"), "a zip archive", "export the model"),
    "zipped_model": (zipped("model.onnx"), "a zip archive", "Unpack"),
    "half_zip": (zipped("model.onnx")[:40], "zip archive that is cut short", "download"),
    "gzip": (gzip.compress(b"content", mtime=0), "an archive", "Unpack"),
    "tflite": (b"\x1c\0\0\0TFL3\x14\0\x20\0", "a TFLite model", "tf2onnx.convert --tflite"),
    "keras": (zipped("config.json", "model.weights.h5"), "a Keras model", "model.export"),
    "h5": (b"\x89HDF\r\n\x1a\n\0\0", "as Keras saves", "model.export"),
    "saved_model": (b"\x08\x01\x12\x09\x0a\x07\x22\x05serve", "SavedModel", "--saved-model"),
    "graph_def": (b"\x0a\x10\x0a\x01x\x12\x0bPlaceholder", "GraphDef", "--graphdef"),
    "openvino": (b'<?xml version="1.0"?>\n<net name="m" version="11"><layers/></net>', "OpenVINO", "made from"),
    "engine": (b"ftrt\0\0\0\0\xef\0\0\0", "a TensorRT engine", "made from"),
    "safetensors": (b'\x10\0\0\0\0\0\0\0{"w":{"dtype":1}}', "safetensors", "export"),
    "json": (b'{\n "architectures": []}', "JSON", ".onnx file"),
}


@pytest.mark.parametrize("kind", OTHER_FILES)
def test_not_the_model(refused, kind):
    content, *phrases = OTHER_FILES[kind]
    for name in ["m.onnx", "m.xml"] if kind in ("empty", "lfs", "page", "openvino") else ["m.onnx"]:
        Path(name).write_bytes(content)
        refused(name, f"'{name}'", *phrases)


def test_a_real_engine(refused, capsys):
    pytest.importorskip("tensorrt_rtx")
    assert main([saved("g (float[2] x) => (y) { y = Neg(x) }"), "-o", "m.engine", "--no_verify"]) == 0
    capsys.readouterr()
    Path("m.engine").replace("m.onnx")
    refused("m.onnx", "a TensorRT engine")


def test_missing_files_and_folders(refused):
    saved(weighted(), "model.onnx")
    refused("modle.onnx", "no such file", "Did you mean 'model.onnx'")
    refused("absent.xml", "no such file", "Check the path")
    refused(".", "is a folder", "such as 'model.onnx'")
    Path("exported").mkdir()
    Path("exported/saved_model.pb").touch()
    refused("exported", "SavedModel", "--saved-model")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="the system has no named pipes")
@pytest.mark.parametrize("name", ["pipe.onnx", "pipe.xml"])
def test_a_pipe_is_not_waited_for(refused, name):
    os.mkfifo(name)
    refused(name, "is a pipe", "Save it")


def external(location, path="m.onnx"):
    model = weighted()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return saved(model, path)


def test_external_data(refused):
    refused(external("w.data"), "in 'w.data', but there is no file", "beside the model")
    Path("w.data").write_bytes(bytes(100))
    refused("m.onnx", "w.data' is too short", "download")
    Path("w.data").write_bytes(bytes(12000))
    refused(external("../w.data", "inner/m.onnx"), "'../w.data', which is not inside", "beside it")
    refused(external(str(Path("w.data").absolute())), "w.data', which is not inside", "beside it")


@needs_symbolic_links
def test_a_model_in_a_download_cache_works(refused):
    external("m.onnx_data", "blobs/aaa")
    Path("blobs/bbb").write_bytes(np.ones(3000, np.float32).tobytes())
    (folder := Path("snapshots/main")).mkdir(parents=True)
    (folder / "m.onnx").symlink_to("../../blobs/aaa")
    (folder / "m.onnx_data").symlink_to("../../blobs/bbb")
    assert main([str(folder / "m.onnx")]) == 0


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Add(x, z)", "reads 'z', which nothing produces"),
        ("a = Add(x, y) y = Neg(a)", "has a cycle"),
        ("y = Neg(x) y = Abs(x)", "'y' is defined twice"),
        ('y = Concat<axis="0">(x, x)', "is of type string, and must be int"),
        ("y = Where(x, , x)", "leaves out its input 'X'"),
        ("y, z = Neg(x)", "has 2 outputs"),
        ("y = Gelu<approximate=1>(x)", "must be string"),  # an op of a later opset
        ("y = Split<num_outputs=[1]>(x)", "must be int"),  # an attribute of one
        ('y = CastLike<round_mode="even">(x, x)', "must be 'up' or 'down' or 'nearest'"),
        ("y = ReduceSum<noop_with_empty_axes=2>(x)", "is 2, and must be 0 or 1"),
    ],
)
def test_a_broken_graph(refused, nodes, cause):
    refused(saved(f"g (float[2] x) => (y) {{ {nodes} }}"), cause, INVALID)


@pytest.mark.parametrize("size", [8, 8000])
def test_bytes_that_disagree_with_their_shape(refused, size):
    model = weighted()
    model.graph.initializer[0].raw_data = bytes(size)
    refused(saved(model), "tensor 'w'", "float[3000]", INVALID)


def test_a_name_that_is_not_utf8(refused):
    Path("m.onnx").write_bytes(
        parse("g (float[2] cafe) => (y) { y = Neg(cafe) }").SerializeToString().replace(b"fe", b"f\xe9")
    )
    refused("m.onnx", "is not UTF-8", INVALID)


@pytest.mark.parametrize("backend", ["onnx", "ir"])
def test_an_unexpected_exception_is_put_down_to_a_malformed_node(refused, monkeypatch, backend):
    source = saved(parse("g (int64[3000] x) => (y) { y = Add(x, w) }", weights={"w": [3000]}))
    if backend == "ir":
        assert main([source, "-o", "m.xml", "--no_verify", "--silent"]) == 0
        source = "m.xml"
    monkeypatch.setattr("mo.driver.compilation.run_plan", lambda *_: 1 / 0)
    refused(source, "malformed node", "Add", INVALID)


def test_no_outputs(refused):
    refused(saved("g (float[2] x) => () { y = Neg(x) }"), "no outputs", "--output")


def test_an_opset_from_the_future(refused):
    model = weighted()
    model.opset_import[0].version = 999
    refused(saved(model), "opset 999", "Upgrade the onnx package")


@pytest.mark.parametrize(
    ("flags", "phrases"),
    [
        ("--inptu_shape [1]", ["no flag '--inptu_shape'", "Did you mean '--input_shape'"]),
        ("--output score", ["no tensor or node 'score'", "Did you mean 'scores'"]),
        ("--dump_after choose_layuot", ["--dump_after", "Did you mean 'choose_layout'"]),
        ("--batch 2 --input_shape [2,8,10,3]", ["exclude each other", "give one"]),
        ("--backend ir", ["does not write 'out.onnx'"]),
        ("--opset 13 -o out.xml", ["no opset to choose", "when you compile the snapshot"]),
        ("--no_verify -o m.onnx", ["is the input", "Choose another name"]),
    ],
)
def test_wrong_flags(refused, flags, phrases):
    refused(f"{saved(photo())} {flags}", *phrases, status=2)


def test_a_channels_last_shape_for_a_channels_first_input(refused):
    saved(parse("g (float[N,3,H,W] x) => (y) { y = Conv(x, w) }", weights={"w": (4, 3, 1, 1)}))
    refused("m.onnx --input_shape [1,96,128,3]", "looks channels-last", "--layout", status=2)


def test_the_output_is_the_inputs_data_file(refused):
    Path("w.onnx").write_bytes(bytes(12000))
    refused(f"{external('w.onnx')} -o w.onnx", "holds its weights", "Choose another name", status=2)


@pytest.fixture
def while_writing(refused, monkeypatch):
    """Has something happen once the result's data file is written, and the model half so."""
    saved(weighted())
    monkeypatch.setattr(
        "mo.back.onnx.target.write_onnx", lambda *arguments: writer.write_onnx(*arguments, size_limit=0)
    )

    def arrange(event):
        monkeypatch.setattr(writer, "_write_inline", lambda _, __, file: (file.write(b"half"), event()))

    return arrange


def failing(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_full_disk(refused, while_writing):
    while_writing(failing(errno.ENOSPC))
    refused("m.onnx", "cannot write 'out.onnx'", os.strerror(errno.ENOSPC), "Free some space")
    refused("m.onnx -o new/folder/out.onnx", "cannot write")


def test_a_read_only_folder(refused, monkeypatch):
    monkeypatch.setattr("tempfile.mkdtemp", failing(errno.EACCES))  # permissions do not bind an administrator
    refused(saved(weighted()), "cannot write 'out.onnx'", os.strerror(errno.EACCES), "with -o")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption(refused, while_writing, number):
    while_writing(lambda: signal.raise_signal(number))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        refused("m.onnx", status=128 + number)
    finally:
        signal.signal(signal.SIGINT, handler)


def chain_of_functions(depth, calls):
    functions = "".join(f"{FUNCTION} F{at} (p) => (q) {{ {calls.format(f'local.F{at + 1}')} }}" for at in range(depth))
    last = f"{FUNCTION} F{depth} (p) => (q) {{ q = Neg(p) }}"
    return f"{HEADER} g (float[2] x) => (y) {{ y = local.F0(x) }} {functions} {last}"


def test_functions_that_double_at_each_level(refused):
    refused(saved(chain_of_functions(40, "t = {0}(p) q = {0}(t)")), "over 1,000,000 nodes", "Split the model")


@pytest.mark.parametrize("depth", [limits.DEEPEST_CALLS, 2000])
def test_calls_nested_too_deeply(refused, depth):
    refused(saved(chain_of_functions(depth, "q = {0}(p)")), "nested over 64 deep", "without local functions")


BRANCH = """c = Constant<value=bool{{1}}>()
    q = If(c) <then_branch = a () => (r) {{ r = {0}(p) }}, else_branch = b () => (s) {{ s = Abs(p) }}>"""
LOOP = """n = Constant<value=int64{{2}}>()
    q = Loop(n, , p) <body = b (int64 i, bool go, s) => (bool on, r) {{ on = Identity(go) r = {0}(s) }}>"""


def test_bodies_nested_too_deeply(refused):
    refused(saved(chain_of_functions(limits.DEEPEST_BODIES + 1, BRANCH)), "nested over 30 deep", "Flatten")
    refused(saved(chain_of_functions(limits.DEEPEST_LOOPS + 1, LOOP)), "loops are nested over 8 deep", "Flatten")
    model = weighted()
    graph = model.graph
    for _ in range(40):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type="GRAPH").g
    refused(saved(model), "nested more deeply than protobuf", "Flatten")


@pytest.mark.parametrize(
    ("depth", "calls"), [(limits.DEEPEST_BODIES, BRANCH), (limits.DEEPEST_LOOPS, LOOP)], ids=["If", "Loop"]
)
def test_nesting_at_the_limits_compiles(refused, depth, calls):
    assert main([saved(chain_of_functions(depth, calls)), "--no_verify", "--disable=inline_known_branch"]) == 0
    onnx.load("m.opt.onnx")


def test_too_many_axes(refused):
    refused(saved(f"g (float[{'1,' * 32}1] x) => (y) {{ y = Neg(x) }}"), "33 axes", "fewer axes")
    doubling = " ".join(f"t{at + 1} = Gather(t{at}, t{at})" for at in range(60))
    refused(saved(f"g (int64[1,1] t0) => (t60) {{ {doubling} }}"), "Gather", "mo's limit is 32")


@pytest.mark.parametrize("nodes", ["y = ConstantOfShape(size)", "y = Expand(one, size)", "y = Tile(one, size)"])
def test_a_tiny_file_that_asks_for_a_huge_constant_stays_tiny(refused, nodes):
    model = f"g () => (y) <int64[2] size = {{1000000,1000000}}, float[1,1] one = {{1}}> {{ {nodes} }}"
    assert main([saved(model)]) == 0
    assert Path("m.opt.onnx").stat().st_size < 300


@pytest.mark.parametrize("shape", ["(1, 3, 96, 128)", "[1 3 96 128]", "1x3x96x128", "1,3,96,128"])
def test_what_people_type(refused, shape):
    model, name = parse("g (float[N,3,H,W] x) => (y) { y = Neg(x) }"), "a/b:0 [left]"
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    saved(model, "mój model.ONNX")
    flags = ["--input", name, "--input_shape", shape, "--layout", "NCHW->nHwC", "-o", "nowy ż/Wynik.ONNX"]
    assert main(["mój model.ONNX", *flags]) == 0
    assert onnx.load("nowy ż/Wynik.ONNX", "protobuf").graph.input[0] == helper.make_tensor_value_info(
        name, 1, [1, 96, 128, 3]
    )
