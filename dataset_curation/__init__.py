"""Image files in, WebDataset shards out. Holds no model code."""
