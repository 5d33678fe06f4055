"""The Fields of Experts energy, its solvers and its training."""
