"""Networks, fitting and ONNX export. Needs the `train` extra."""
