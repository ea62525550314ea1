"""A fitted model as one ONNX file. Its modules need the `onnx` extra, and so are imported only on use."""
