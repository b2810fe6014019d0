"""The ReLAX-like filter. `stages.py` has its steps in order, and `twin.py` their CUDA kernels."""
