"""Recipe files, and the flags that a result records."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import mo
from mo.cli.arguments import parse_arguments
from mo.options import Options
from mo.options.recording import recorded_flags
from tests.support import parse

RECIPE = '# for the phone\n--input "x[3, 8]"  # isn\'t dynamic\n\n--opset 13 --strict\n'
FLAGS = {"input": "x[3, 8]", "opset": "13", "strict": True}
MODEL = "g (float[n,3] x) => (float[n,3] y) { y = Relu(x) }"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flags_in(text, encoding="utf-8"):
    Path("recipe.txt").write_bytes(text.encode(encoding))
    return mo.read_recipe("recipe.txt")


def metadata(proto):
    return {entry.key: entry.value for entry in proto.metadata_props}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_recipe_as_editors_save_it(encoding, newline):
    assert flags_in(RECIPE.replace("\n", newline), encoding) == FLAGS


@pytest.mark.parametrize(
    "text",
    [
        '--input "x[3, 8]" \\\n  --opset 13\\\n  --strict',
        '--input="x[3, 8]" ^\r\n --opset 13 ` \r\n --strict',
        "\u2014input \u201cx[3, 8]\u201d\u00a0\u2013opset '13'\t--strict",
    ],
)
def test_a_recipe_as_people_paste_it(text):
    assert flags_in(text) == FLAGS


def test_backslashes_and_hashes_within_a_word_are_kept():
    text = r'--verify_inputs C:\new\data.npy --report "D:\my runs\a.json" --output "#1",b#2 -o ~/out'
    assert flags_in(text) == {
        "verify_inputs": r"C:\new\data.npy",
        "report": r"D:\my runs\a.json",
        "output": "#1,b#2",
        "output_dir": f"{Path.home()}/out",
    }


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b'\n--input "x[3]\n', "line 2 opens a quote"),
        (b"--opset", "--opset needs a value"),
        (b"--opsett 13", "Did you mean '--opset'"),
        (b"@recipe.txt", "cannot read another"),
        (b"# caf\xe9\n--strict", "Save it as UTF-8"),
        (b"\x08\x08\x12\x07\0", "it is not text"),
    ],
)
def test_a_bad_recipe_is_named(content, complaint):
    Path("recipe.txt").write_bytes(content)
    with pytest.raises(mo.UsageError, match=f"in the recipe 'recipe.txt': (?s:.*){complaint}"):
        parse_arguments(["@recipe.txt", "model.onnx"])


def test_later_flags_win_and_lists_grow():
    Path("recipe.txt").write_text("model.onnx --opset 13 --disable a")
    command, flags = parse_arguments(["@recipe.txt", "--opset", "17", "--disable", "b", "--output", "@y"])
    assert (command.model, flags) == ("model.onnx", {"opset": "17", "disable": "a,b", "output": "@y"})


@pytest.mark.parametrize(
    ("typed", "from_python"),
    [
        (
            '--input "x[1..8 3]{u8},k->2.0" --output "y[:, 0]{f16}" --dims "t=1..4..9,s = 2*t + 1"',
            {"input": ["x[1..8,3]{uint8}", "k->2"], "output": [("y[:,0]", "f16")], "dims": "s=2*t+1,t=1..4..9"},
        ),
        ("--input_shape 1x3x-1 --disable b,a", {"input_shape": [1, 3, None], "disable": ["a", "b", "a"]}),
        (
            '--layout "y(NC),x(NHWC->[n,c,h,w])" --mean_values "x(1, 2.50)" -s 2.0 -b -1',
            {"layout": {"x": ("nhwc", "nchw"), "y": "nc"}, "mean_values": {"x": [1, 2.5]}, "scale": 2, "batch": "?"},
        ),
        ("--source_layout nhwc --target_layout NCHW", {"source_layout": "NHWC", "target_layout": "nchw"}),
        (
            "--resize LETTERBOX,fill:0 --resize_from [1..9,4] --nms iou=.5 --pixels imagenet,bgr --verify_inputs a.png",
            {
                "resize": "letterbox,fill=0.0",
                "resize_from": [(1, 9), 4],
                "nms": {"iou": 0.5, "top": 100},
                "pixels": "bgr,imagenet",
                "verify_inputs": "b.png",
            },
        ),
        (
            "-o a.engine --minShapes x:1x3 --shape_values s[3,1..4] --workspace 2048 --compute_capability sm_89,86",
            {
                "backend": "tensorrt",
                "minShapes": {"x": [1, 3]},
                "shape_values": {"s": [3, (1, 4)]},
                "workspace": "2G",
                "compute_capability": [8.6, 8.9],
            },
        ),
        (
            "-o a.plan --profile a=1,b=2 --profile a=2,b=2",
            {"backend": "tensorrt", "profile": ["b=2,a=1", {"a": 2, "b": 2}]},
        ),
    ],
)
def test_flags_have_one_spelling_that_reads_back(typed, from_python):
    options = Options.parse(**flags_in(typed))
    recorded = recorded_flags(options)
    assert recorded == recorded_flags(Options.parse(**from_python))
    needed = {"verify_inputs": "a.png"} if options.pixels else {}
    assert recorded == recorded_flags(Options.parse(**flags_in(recorded), **needed))


def test_only_flags_that_shape_the_result_are_recorded():
    text = "-o out -n a --strict --report r.json --benchmark --threads 2 --opt_shape x[1] --refit --verify_inputs a.npy"
    assert recorded_flags(Options.parse(**flags_in(f"{text} --opset 13"))) == "--opset 13"


def test_no_folder_is_recorded():
    Path("secret/images").mkdir(parents=True)
    options = Options.parse(
        precision="fp16", calibration_data="secret/images", verify_inputs=np.ones(3), extensions="secret/rules.py"
    )
    assert recorded_flags(options) == (
        '--precision fp16 --calibration_data "<folder>" --extensions rules.py --verify_inputs "<python>"'
    )


def test_the_result_and_the_report_record_each_compile():
    first = mo.convert_model(parse(MODEL), scale=0.5, no_verify=True)
    assert metadata(first.to_proto()) == {"mo.version": mo.__version__, "mo.flags": "--scale 0.5"}
    mo.convert_model(first.to_proto(), batch=2, no_verify=True, output_dir="a.onnx", report="a.json")
    assert metadata(onnx.load("a.onnx"))["mo.flags"] == "--scale 0.5\n--batch 2"
    assert '"flags": "--batch 2"' in Path("a.json").read_text()


def test_a_value_with_spaces_and_no_quotes_gets_that_advice():
    Path("recipe.txt").write_text("--mean_values [1, 2, 3]")
    with pytest.raises(mo.UsageError, match="Put quotes around a value that has spaces"):
        parse_arguments(["model.onnx", "@recipe.txt"])
