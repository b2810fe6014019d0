"""From `Results` to files: tables, plots, the page and TensorBoard events."""
