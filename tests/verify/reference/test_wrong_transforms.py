"""Each flag is carried out wrongly on purpose, and verification must notice."""

import dataclasses

import pytest

from mo import convert_model
from mo.driver import compilation as compiler
from mo.driver.compilation import compile_model
from mo.errors import MismatchError
from mo.front.interface.batch import rebatching
from mo.graph import Tensor
from mo.graph.graph import constant
from mo.middle import weight_order
from mo.options import Options
from mo.precision import retyping, weights
from tests.deploying import SPEECH, photo
from tests.support import parse

SQUARE = "g (float[1,3,5,5] x) => (y) { [sine] s = Sin(x) [cosine] c = Cos(s) y = Sub(s, c) }"


@pytest.mark.parametrize(
    ("model", "asked", "done"),
    [
        (SQUARE, {"layout": "nchw->nhwc"}, {"layout": "nchw->nwhc"}),
        (SQUARE, {"layout": "y(nchw->nhwc)"}, {"layout": "y(nchw->nwhc)"}),
        (SQUARE, {"mean_values": "[1,2,3]"}, {"mean_values": "[3,2,1]"}),
        (SQUARE, {"scale_values": "[1,2,3]"}, {"scale_values": "[1,2,3.1]"}),
        (SQUARE, {"scale": 2}, {"scale": 0.5}),
        (SQUARE, {"reverse_input_channels": True}, {}),
        (SQUARE, {"mean_values": "[2]", "scale": 2}, {"mean_values": "[4]", "scale": 2}),
        (SQUARE, {"input": "x{u8}"}, {"input": "x{u8}", "scale": 255}),
        (SQUARE, {"input": "c"}, {"input": "s"}),
        (SQUARE, {"input": "0:cosine"}, {"input": "s"}),
        (SQUARE, {"output": "c"}, {"output": "s"}),
        (SPEECH, {"input": "rate->16000"}, {"input": "rate->8000"}),
    ],
)
def test_a_flag_that_does_something_else(model, asked, done, monkeypatch):
    def compile_wrongly(source, options, *arguments, **keywords):
        context = compile_model(source, Options.parse(**done), *arguments, **keywords)
        return dataclasses.replace(context, options=options)

    assert convert_model(parse(model), **asked).verification.status == "verified"
    monkeypatch.setattr(compiler, "compile_model", compile_wrongly)
    with pytest.raises(MismatchError):
        convert_model(parse(model), **asked)


def test_a_batch_whose_samples_leak_into_each_other(monkeypatch):
    def scrambled(step, build, batch):
        return build.Reshape(build.Transpose(step.op.inputs[0]), [batch.new, 192])

    monkeypatch.setitem(rebatching._rebatchers.built_in, "Reshape", scrambled)
    with pytest.raises(MismatchError, match="scores"):
        convert_model(photo(), batch=3)


def test_a_channel_flip_that_never_reaches_the_weights(monkeypatch):
    monkeypatch.setattr(weight_order, "channel_dependents", lambda *_: weight_order.ChannelDependents([], []))
    with pytest.raises(MismatchError, match="fold_channel_order"):
        convert_model(photo(), reverse_input_channels=True)


@pytest.mark.parametrize(
    ("module", "flags"), [(retyping, {"precision": "fp16"}), (weights, {"compress_to_fp16": True})]
)
def test_weights_that_are_rounded_too_coarsely(module, flags, monkeypatch):
    monkeypatch.setattr(module, "rounded", lambda data, dtype: constant(Tensor.of((data.value * 4).round() / 4, dtype)))
    with pytest.raises(MismatchError):
        convert_model(photo(), **flags)
