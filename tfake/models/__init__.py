"""Networks for faces: plain modules, and how they are stored."""
