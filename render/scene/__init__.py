"""Scenes as tensors."""
