"""`mean`, `mean(mask)` and `normalize` in an index of --output."""

import numpy as np
import pytest

import mo
from tests.support import assert_same, compiled, parse, run

MODEL = "g (float[b,n,4] x, int64[b,n] mask) => (y, kept) { y = Tanh(x)  kept = Not(flag)  flag = Cast<to=9>(mask) }"
RNG = np.random.default_rng(0)
FEED = {"x": RNG.normal(size=(3, 5, 4)).astype(np.float32), "mask": np.array([[1] * 5, [0, 0, 1, 1, 0], [0] * 5])}
Y = np.tanh(FEED["x"])
MASKED_MEAN = np.stack([Y[0].mean(0), Y[1, 2:4].mean(0), np.zeros(4, np.float32)])


def unit(array, axis=-1):
    return array / np.maximum(np.linalg.norm(array, axis=axis, keepdims=True), 1e-30)


@pytest.mark.parametrize(
    ("index", "wanted"),
    [
        (":,mean", Y.mean(1)),
        (":, mean ( mask )", MASKED_MEAN),
        (":,mean(mask),normalize", unit(MASKED_MEAN)),
        ("...,mean(mask),normalize", unit(MASKED_MEAN)),
        ("1,mean(mask),:2", MASKED_MEAN[1, :2]),
        (":,0,normalize", unit(Y[:, 0])),
        ("...,normalize,0", unit(Y[..., 0])),
        (":,:,normalize", unit(Y)),
        ("mean,mean", Y.mean((0, 1))),
        ("mean,mean(mask)", MASKED_MEAN.mean(0)),
    ],
)
def test_pooling_gives_what_numpy_does_and_is_verified(index, wanted, tmp_path):
    result = mo.convert_model(parse(MODEL), output=f"y[{index}],kept", dims="b=1..,n=1..")
    assert result.verification.status == "verified"
    result.save(tmp_path / "pooled.onnx")
    assert_same(run(tmp_path / "pooled.onnx", FEED)[0], wanted)


@pytest.mark.parametrize(
    "flags", [{"precision": "fp16"}, {"rename": "mask=attention,y=embedding"}, {"input": "x[2,3,4],mask[2,3]{i32}"}]
)
def test_with_other_flags(flags):
    result = mo.convert_model(parse(MODEL), output="y[:,mean(mask),normalize]{f16},kept", **flags)
    assert result.verification.status == "verified"


def test_a_mask_that_only_the_mean_reads_is_kept_by_naming_it():
    with pytest.raises(mo.UsageError, match="list it in --input"):
        compiled(MODEL, output="y[:,mean(mask)]")
    result = mo.convert_model(parse(MODEL), output="y[:,mean(mask)]", input="x,mask")
    assert result.verification.status == "verified"


def test_what_the_padding_holds_does_not_count():
    x = np.where(FEED["mask"][..., None] == 1, FEED["x"], np.float32("nan"))
    assert_same(run(compiled(MODEL, output="y[:,mean(mask)],kept").proto, FEED | {"x": x})[0], MASKED_MEAN)


def test_a_mean_that_counts_the_padding_is_caught():
    @mo.rule("Where")
    def ignore_the_mask(op, build):
        return op.inputs[1]

    with pytest.raises(mo.MismatchError):
        mo.convert_model(parse(MODEL), output="y[:,mean(mask)],kept", dims="b=1..,n=1..", extensions=[ignore_the_mask])


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("y[:,mean(masks)],kept", "'masks' is none. Did you mean 'mask'"),
        ("y[mean(mask)],kept", r"must be \[b\], but 'mask' is \[b,n\]"),
        ("kept[:,mean]", "not known to hold floats"),
        ("y[:,average]", "mean, mean.MASK. or normalize"),
        ("y[:,mean()]", "mean, mean.MASK. or normalize"),
    ],
)
def test_bad_pooling_is_refused(output, message):
    with pytest.raises(mo.UsageError, match=message):
        compiled(MODEL, output=output)
