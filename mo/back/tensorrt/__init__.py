"""From the IR to a TensorRT engine.

`lowering/` rewrites the ops in which `support` finds an obstacle, `preflight` lists those that remain, `network` runs
`converters/` over the rest with the tools of `layers`, and `building` makes the engine.
"""
