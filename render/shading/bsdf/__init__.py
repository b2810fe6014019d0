"""The one BSDF. `stack.bsdf_at` makes it; `mixture.Bsdf` evaluates and samples it."""
