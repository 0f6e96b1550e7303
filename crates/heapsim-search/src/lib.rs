//! heapsim's generator, schedulers, campaigns and shrinker.
