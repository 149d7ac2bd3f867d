"""The package for thermal faces, which sits above `thermalgen`. It holds no features yet."""
