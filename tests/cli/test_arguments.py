import pytest

from mo.cli.arguments import parse_arguments
from mo.errors import UsageError
from mo.options import Options


@pytest.mark.parametrize(
    ("line", "flags"),
    [
        ("m.onnx", {}),
        ("--input-model m.onnx", {}),
        ("-m m.onnx -o D -n N", {"output_dir": "D", "model_name": "N"}),
        ("--no_verify m.onnx", {"no_verify": True}),
        ("--no-verify=False m.onnx", {"no_verify": "False"}),
        ("--silent false m.onnx --progress", {"silent": "false", "progress": True}),
        ("--batch -1 m.onnx", {"batch": "-1"}),
        ("m.onnx --input_shape -1,3", {"input_shape": "-1,3"}),
        ("--model-name=a-b_c m.onnx", {"model_name": "a-b_c"}),
        ("--disable a m.onnx --disable b,c", {"disable": "a,b,c"}),
        ("m.onnx --layout a(nhwc->nchw) --layout b(nc)", {"layout": "a(nhwc->nchw),b(nc)"}),
        ("m.onnx --mean_values a[1] --mean_values b[2]", {"mean_values": "a[1],b[2]"}),
        ("m.onnx --output a --output b --opset 13 --opset 17", {"output": "a,b", "opset": "17"}),
    ],
)
def test_spellings(line, flags):
    command, found = parse_arguments(line.split())
    assert (command.model, found) == ("m.onnx", flags)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("m.onnx --no_verfy", r"no flag '--no_verfy'\. Did you mean '--no_verify'"),
        ("m.onnx --tol=1", "Did you mean '--tolerance'"),
        ("m.onnx -opset 13", "Did you mean '--opset'"),
        ("m.onnx --data_type FP16", "Use --compress_to_fp16"),
        ("m.onnx --framework onnx", "leave it out"),
        ("m.onnx --opset", "--opset needs a value"),
        ("m.onnx -o --silent", "-o needs a value"),
        ("m.onnx out.onnx", "Name the output with -o"),
    ],
)
def test_mistakes(line, message):
    with pytest.raises(UsageError, match=message):
        parse_arguments(line.split())


def test_the_help_has_every_flag(capsys):
    with pytest.raises(SystemExit, match="0"):
        parse_arguments(["--help"])
    text = capsys.readouterr().out
    assert all(f"--{name}" in text and f"\n{flag.group}:" in text for name, flag in Options.flags().items())
    assert ":value" not in text
