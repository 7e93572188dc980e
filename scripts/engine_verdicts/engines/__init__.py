"""One module for each engine, as subject.py describes. Each is imported in a process of its own."""

# The name of each module, and that of its engine on the page.
ENGINES = {
    "pytorch": "PyTorch",
    "transformers": "transformers",
    "liger": "Liger",
    "onnx_runtime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "onednn": "oneDNN",
    "ggml": "ggml",
    "mlx": "MLX",
    "flax": "Flax",
    "keras": "Keras",
    "tinygrad": "tinygrad",
    "tvm": "TVM",
    "ncnn": "ncnn",
}
