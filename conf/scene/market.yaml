_target_: stillray.datasets.market
