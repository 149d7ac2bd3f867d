"""Scoring landmarkers and thermalizers as the T-FAKE paper does."""
