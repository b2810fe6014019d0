_target_: stillray.datasets.interior
