# The paper's first stage from random weights.
extends: paper
init_from: null
