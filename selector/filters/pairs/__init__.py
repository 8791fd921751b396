"""`--clean-pairs`: the filter, and one file for each of its checks."""
