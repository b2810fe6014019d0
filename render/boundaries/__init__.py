"""Gradients of visibility, by sampling the edges across which light changes.

Each term is a scalar whose value means nothing: a sum of detached weights times the places of
edges. Its gradient is what the interior of the paths lacks.
"""
