_target_: stillray.datasets.market
flashlight: false
