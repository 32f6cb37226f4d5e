"""Loading weights, and exporting them to ONNX."""
