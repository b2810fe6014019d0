_target_: stillray.datasets.cornell_box
aspect: 1
