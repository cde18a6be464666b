"""From the IR to ONNX: decompositions that any target may use, the legalizer, opset conversion and the writer."""
