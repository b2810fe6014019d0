input: out/generate         # a dataset
out: out/export
split: all                  # or train, validation, test
