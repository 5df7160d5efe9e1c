"""Many seeds, environments and settings, run in parallel into one table. `runner.run_study` is the way in."""
