"""Run the source and the result on the same inputs, and say whether they agree.

From the call to the verdict:

    verdict.py       `verify()`: takes the first form of the result that can be run (result_form.py)
    check.py         chooses the scenarios: samples, then random layer outputs, then forced branches
    coverage/        then tries the sizes and values that those left out, on the pieces that hold them
    judge.py         decides one scenario. It returns a `Finding`, or raises `Fault`
    deployed.py      runs both again with ONNX Runtime's optimizer on
    evidence.py      adds the findings up: which bodies ran, and which outputs varied or cannot (constant_outputs.py)
    summary.py       turns the evidence into a `Verification` (outcome.py), with a note for each thing left unchecked
    profiles.py      merges the verdicts on the profiles of an engine

What the judge works with:

    config.py        all that the verifier is told of the compile
    samples.py       the user's samples, followed by generated ones
    model_pair.py    runs both models in a `Scenario`
    reference/       the source, behind the inputs and outputs of the result
    stand_ins.py     values for the outputs of ops that nothing can run
    pairing.py       the inner tensors that both models have
    value_pairing.py the same under --compare, where their names differ
    tensor_sizes.py  how large they are for a sample
    comparator.py    compares those pairs, at the tolerances of tolerances.py and variation.py
    pieces.py        cuts both models at those pairs, and compares them piece by piece
    referee.py       runs the source in float64 and with noise, to tell its own rounding from a fault

A result that cannot be cut, such as an engine, or that is in 16 bits, leaves the coverage obligations to a second check
of the float32 graph behind it. If that check does not run, the result is only partly verified.

A stage that changes the outputs on purpose is measured against the stage before it (see mo/driver/stages.py):

    stage_check.py   what these share: the loop over forms and profiles, and the error for a fault
    approximated.py  rules that approximate
    detector.py      --nms, with detections.py
    quantized.py     --quantize, with held_out.py for doubts about the samples, and behind_choices.py for TopK and such

Throughout, `expected` is what the source gave and `actual` what the result gave. A layer is an op with weights, such as
a Conv. A checkpoint is an inner tensor that is judged like an output. A tie is a value so near the jump of a
discontinuous op (TopK, Round, a comparison) that rounding decides on which side it falls.
"""
