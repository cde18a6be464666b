"""The rules that --tune tries. Each gives an equivalent form that ONNX Runtime runs faster on some models and CPUs.

Most are about the runtime's blocked (NCHWc) layout, in which its fast float32 Convs work on blocks of 8 or 16 channels.
Pools, activations, sums, products of equal shapes and Concats of whole blocks stay in that layout. Around any other op
the runtime copies the tensor out of it and back.
"""
