"""All that the verifier is told of the model that it checks."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from mo.graph import DType, Model
from mo.measure.inputs import BoundaryValues
from mo.options import Options
from mo.options.sample_data import SampleData
from mo.transform.context import ResizedInput
from mo.verify.tolerances import FP32, Precision


@dataclass(frozen=True)
class IntendedChanges:
    """How the inputs and outputs are meant to differ from the source's. By default, they are the same."""

    flags: Options = field(default_factory=Options)  # read for cuts, shapes, layouts and preprocessing
    new_outputs: Collection[str] = ()  # made or changed on purpose
    is_batched_by_sample: bool = False
    frame: ResizedInput | None = None
    renamed_outputs: Mapping[str, str] = field(default_factory=dict)  # by an extension, each with the source's name


@dataclass(frozen=True)
class VerifyConfig:
    model: Model  # the IR of the result
    interface: IntendedChanges = field(default_factory=IntendedChanges)
    retyped_ports: Mapping[str, DType] = field(default_factory=dict)  # the source's types, where the target lacks them
    opset: int | None = None
    is_cast_to_fp16: bool = False
    is_fitted_to_samples: bool = False  # --calibration_data alone decided what --precision converts
    has_reduced_precision: bool = False  # a flag lowered the precision of its arithmetic or of its weights
    may_lack_kernels: bool = False  # the user chose ops, types or an opset that the source did not have
    is_third_party: bool = False  # mo did not compile it, so its names and types need not follow the source's
    tolerance: float | None = None  # --tolerance; by default, each tensor's follows from its arithmetic
    precision: Precision = FP32  # what the flags allow every tensor
    expands_fused_ops: bool = False  # the flags ask for standard ops in place of ONNX Runtime's own
    paired_names: Mapping[str, str] = field(default_factory=dict)  # the source's for the result's, found by value
    boundary_values: BoundaryValues = field(default_factory=BoundaryValues)  # for the generated inputs to hit
    is_verified_in_fp32: bool = False  # the stage before this one, which is the same compile in float32, is verified
    tests_facts: bool = True  # the source is also given sizes that contradict what mo inferred of its dims
    samples: SampleData | None = None  # --verify_inputs
    generates_inputs: bool = True  # beside those samples
