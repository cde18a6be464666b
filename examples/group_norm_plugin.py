"""Turn every GroupNorm into a node for TensorRT's GroupNormalizationPlugin.

    mo model.onnx --extensions group_norm_plugin.py

`python group_norm_plugin.py` does that to a small model of its own, in the working folder.
"""

import mo
from mo.patterns import ops, tensor

x, scale, bias = tensor("x"), tensor("scale"), tensor("bias")


# However the exporter spelled it, the bundled fusions have made it one op by now, with its scale and bias.
@mo.rule(ops.GroupNormalization(x, scale, bias))
def group_norm_to_plugin(match: mo.Match, build: mo.Builder) -> mo.Data:
    return build.op(
        "trt.plugins::GroupNormalizationPlugin",
        *match.root.inputs,
        num_groups=match.root["num_groups"],
        eps=match.root["epsilon"],
        plugin_version="1",
        plugin_namespace="",
    )


if __name__ == "__main__":
    from mo.testing import parse

    as_pytorch_exports_it = """g (float[N,8,6,6] image) => (float[N,8,6,6] y)
        <int64[3] groups = {0, 2, -1}, float[2] ones = {1, 1}, float[2] zeros = {0, 0}> {
        grouped = Reshape(image, groups)
        normal = InstanceNormalization<epsilon = 1e-5>(grouped, ones, zeros)
        shape = Shape(image)
        whole = Reshape(normal, shape)
        scaled = Mul(whole, gamma)
        shifted = Add(scaled, beta)
        y = Relu(shifted)
    }"""
    model = parse(as_pytorch_exports_it, 11, weights={"gamma": [8, 1, 1], "beta": [8, 1, 1]})
    result = mo.convert_model(model, extensions=group_norm_to_plugin, output_dir="group_norm.onnx")
    print("wrote group_norm.onnx:", *(node.op_type for node in result.to_proto().graph.node))
    print(result.verification)
