"""The network and its training. Nothing outside this package imports PyTorch."""
