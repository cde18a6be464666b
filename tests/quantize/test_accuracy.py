"""Each way to keep accuracy gains on data that calls for it, and keeps out of the way on data that does not."""

import numpy as np

from mo.testing import parse
from tests.quantize.networks import (
    WIDTH,
    decibels,
    images,
    kernels,
    normal,
    one_product,
    op_types,
    quantized,
    rows,
    weights,
)


def gain(transform, model, make_data, off=(), **flags):
    on, without = (quantized(model, make_data(0), min_snr=0, disable=[*off, *x], **flags) for x in ([], [transform]))
    return decibels(on, model, make_data(9)) - decibels(without, model, make_data(9))


def test_outliers_move_into_the_weights():
    loudness = np.where(np.arange(WIDTH) % 16, 1, 40).astype(np.float32)
    model = one_product(weights(WIDTH, WIDTH) / loudness[:, None])
    assert gain("migrate_outliers", model, lambda seed: rows(seed) * loudness) > 10


def test_even_channels_get_no_mul():
    assert "Mul" not in kernels(quantized(one_product(weights(WIDTH, WIDTH)), rows(), min_snr=0))


def test_channels_whose_peaks_are_chance_are_not_balanced():
    def spikes(seed):  # all channels are alike, but each fires in few samples, so their peaks differ widely
        random = np.random.default_rng(seed)
        return np.float32((random.random((32, 4, WIDTH)) < 0.02) * random.exponential(1, (32, 4, WIDTH)))

    assert gain("migrate_outliers", one_product(weights(WIDTH, WIDTH)), spikes) == 0


def test_channels_are_equalized_between_convolutions_at_no_cost():
    loudness = np.float32(np.geomspace(0.1, 10, 32))
    constants = {"u": weights(32, 32, 3, 3) * loudness[:, None, None, None]}
    constants["v"] = weights(32, 32, 3, 3, seed=2) / loudness[:, None, None]
    model = parse("g (float[N,32,8,8] x) => (y) { a = Conv(x, u) r = Relu(a) y = Conv(r, v) }", 17, constants)
    assert gain("equalize_channels", model, images) > 8
    assert op_types(quantized(model, images(), min_snr=0)).count("Mul") <= 1  # only the output may be scaled back


def test_equalizing_does_not_cross_a_clip():
    loudness = np.float32(np.geomspace(0.1, 10, 32))
    constants = {"u": weights(32, 32, 3, 3) * loudness[:, None, None, None], "v": weights(32, 32, 3, 3, seed=2)}
    text = "g (float[N,32,8,8] x) => (y) <float lo = {0}, float hi = {6}> { a = Conv(x, u) r = Clip(a, lo, hi) "
    model = parse(text + "y = Conv(r, v) }", 17, constants)
    assert decibels(quantized(model, images(), min_snr=0), model, images(9)) > 28


def test_a_range_is_clipped_short_of_a_rare_extreme():
    data = normal(16, 32, 24, 24)
    data[0, 0, 0, 0] = 20
    model = parse("g (float[N,32,24,24] x) => (y) { y = Conv(x, w) }", 17, {"w": weights(64, 32, 3, 3)})
    off = ["migrate_outliers", "round_weights"]
    assert gain("clip_ranges", model, lambda seed: normal(4, 32, 24, 24, seed=seed) if seed else data, off) > 0.3


def test_rounding_against_the_data_gains_where_channels_are_correlated():
    mixture = weights(8, WIDTH)
    model = one_product(weights(WIDTH, WIDTH))
    assert gain("round_weights", model, lambda seed: normal(16, 24, 8, seed=seed) @ mixture, quantize="int4") > 6


def test_rounding_against_few_rows_loses_little_on_others():
    model = one_product(weights(WIDTH, WIDTH))
    assert gain("round_weights", model, lambda seed: rows(seed, 16 if seed else 2), quantize="int4") > -1


def test_a_bias_takes_the_mean_error():
    model = one_product(weights(WIDTH, WIDTH), normal(WIDTH))
    assert gain("correct_biases", model, lambda seed: rows(seed) + 5, ["round_weights"], quantize="int4") > 8
