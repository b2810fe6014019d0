"""Hydra's configuration groups, found as `pkg://stillray.conf`."""
