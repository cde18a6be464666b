"""The built-in transforms, in the order that they run.

A target's own passes and the extensions join these lists by their `phase`, `before` and `after`. `--list_transforms`
prints the whole order.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from mo.back.targets import TARGETS, target_named
from mo.export import metadata, runtime_ops
from mo.front.interface import (
    cutting,
    detection,
    freezing,
    indexing,
    layouts,
    named_dims,
    renaming,
    resizing,
    shapes,
    types,
)
from mo.front.interface.batch import set_batch
from mo.middle import (
    algebra,
    broadcasts,
    casts,
    constant_arguments,
    control_flow,
    crossing_pairs,
    folding,
    inference,
    integer_layers,
    loops,
    masks,
    matmuls,
    no_ops,
    padding,
    preprocessing,
    reshapes,
    selections,
    sequences,
    shape_arithmetic,
    slices,
    transposes,
    unit_axes,
    weight_order,
)
from mo.middle.layout import explanation, neighbours, shuffles
from mo.middle.layout.choice import choose_layout
from mo.middle.tidying import TIDY
from mo.options.backends import base_backend
from mo.precision import compress_weights, convert_to_float32, lower_precision
from mo.quantize import quantize
from mo.quantize.requantizing import remove_quantization
from mo.quantize.rotation import rotate_residual_stream, rotate_tied_tables
from mo.quantize.trained_quantizers import store_quantized_weights
from mo.transform import Transform
from mo.transform.config import remove_dead_nodes
from mo.transform.plan import Plan
from mo.transform.transforms import PHASES
from mo.tune import tune

CANONICAL: list[Transform] = [
    no_ops.remove_idle_reduction,
    control_flow.drop_unused_branch_results,
    control_flow.count_trips,
    control_flow.drop_unused_loop_state,
    loops.inline_single_trip,
    loops.stack_appended_items,
    loops.slice_in_loop_to_gather,
    loops.unroll_short_loop,
    sequences.dissolve_sequence,
    masks.scatter_through_mask_to_where,
    unit_axes.name_squeezed_axes,
    shape_arithmetic.read_shape_later,
    casts.measure_before_cast,
    constant_arguments.constant_expand_target,
    constant_arguments.constant_slice_bounds,
    constant_arguments.constant_resize_scales,
    reshapes.merge_reshapes_across_elementwise,
    transposes.reshape_past_unit_transpose,
    reshapes.edit_reshape_target,
    reshapes.reshape_into_reduction,
    reshapes.reshape_into_gather,
    reshapes.multiply_without_flattening,
    matmuls.multiply_without_merging_batches,
    matmuls.split_product_without_flattening,
    matmuls.swap_factors,
    matmuls.transpose_without_merging_batches,
    shuffles.transpose_without_unit_axes,
    shuffles.transpose_at_lower_rank,
    unit_axes.squeeze_before_transposing,
    unit_axes.drop_unit_spatial_axis,
    slices.merge_slices,
    slices.cut_of_concat,
    slices.slice_and_squeeze_to_gather,
    slices.simplify_concat,
    padding.merge_pads,
    broadcasts.leave_broadcasting_to_reader,
    broadcasts.expand_last,
    broadcasts.expand_constants_last,
    broadcasts.drop_zero_mask,
    broadcasts.drop_zero_initial_state,
    algebra.cancel_double_negation,
    algebra.remove_repetition,
    algebra.absorb_negation,
    algebra.simplify_where,
    algebra.merge_clamps,
]
"""These follow `TIDY` in the middle phase. They give each computation one form, so a pattern need know no other."""

FRONT: list[Transform] = [
    cutting.cut_and_freeze,
    freezing.freeze_defaults,
    shapes.set_shapes,
    freezing.warn_of_overridable_weights,
    set_batch,
    named_dims.set_dims,
    shapes.require_static_shapes,
    remove_dead_nodes,  # the entries of --transformations_config come just before this
    preprocessing.add_preprocessing,
    resizing.add_resizing,
    detection.add_suppression,
    types.set_input_types,
    layouts.set_layouts,
    indexing.index_outputs,
]
"""The graph is as it was read, and the source's names all hold."""

MIDDLE: list[Transform] = [
    inference.infer_shapes,
    convert_to_float32,
    runtime_ops.write_out_runtime_ops,
    integer_layers.write_out_quantized_layer,
    integer_layers.write_out_scaled_sums,
    inference.canonicalize,
    crossing_pairs.set_pairs_aside,
    choose_layout,
    neighbours.sink_transpose_after_convolution,
    neighbours.raise_transpose_before_convolution,
    shuffles.merge_transposes_across_reshape,
    shuffles.join_heads_before_transposing,
    shuffles.recognize_pixel_shuffle,
    transposes.measure_before_transpose,
    transposes.transpose_into_gemm,
    transposes.unit_transpose_to_reshape,
    weight_order.fold_channel_order,
    padding.absorb_cropping,
    padding.absorb_padding,
    crossing_pairs.absorb_cropping_across_pair,
    crossing_pairs.absorb_padding_across_pair,
    slices.slices_to_split,
    shape_arithmetic.rebuild_shape_arithmetic,
    selections.select_before_computing,
    folding.fold_tables,  # a last round of `fold_constants`, and known to flags and reports by that name
]

ROTATIONS: list[Transform] = [rotate_tied_tables, rotate_residual_stream]
"""They prepare a graph for --quantize. They are exact, and verified as any other optimization is."""

BACK: list[Transform] = [
    renaming.choose_port_names,
    crossing_pairs.put_pairs_back,
    runtime_ops.require_standard_ops,
    remove_quantization,
    store_quantized_weights,
    *ROTATIONS,
    quantize,
    lower_precision,
    compress_weights,
    tune,  # the tunable transforms come just after this
    metadata.strip_metadata,
    explanation.explain_layout,
]
"""Precision and tuning. The target's passes then lower the graph to what it has, just ahead of `explain_layout`."""


def built_in(backends: Iterable[str] = TARGETS) -> Plan:
    """With the passes of these targets, each of which runs only for its own."""
    common = Plan(
        steps={"front": FRONT, "middle": MIDDLE, "back": BACK},
        cleanup={"front": [], "middle": TIDY + CANONICAL, "back": TIDY},
    )
    return common.with_passes(_passes_of(backends))


def shapes_only(*first: Transform) -> Plan:
    """It only cuts the graph and finds its shapes, so that the ops and their names stay those of the file."""
    front = [*first, cutting.cut_and_freeze, shapes.set_shapes, set_batch, named_dims.set_dims]
    return Plan({"front": front, "middle": [inference.infer_shapes], "back": []}, {phase: [] for phase in PHASES})


def essential(backend: str) -> list[Transform]:
    """Without these the result is not the one that was asked for, so the search for a fault leaves them on."""
    in_the_middle = [
        inference.infer_shapes,
        convert_to_float32,
        runtime_ops.write_out_runtime_ops,
        inference.canonicalize,
    ]
    at_the_back = [each for each in BACK if each not in ROTATIONS]
    return [*FRONT, *in_the_middle, *at_the_back, *_passes_of([backend])]


def _passes_of(backends: Iterable[str]) -> list[Transform]:
    with_bases = dict.fromkeys(name for backend in backends for name in (base_backend(backend), backend))
    return [replace(each, backend=name) for name in with_bases for each in target_named(name).passes]
