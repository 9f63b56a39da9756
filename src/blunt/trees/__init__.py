"""Tree ensembles as flat arrays, for scoring and for training."""
