"""The quantities in the theorems of Ye, Sun and Ling (arXiv:2506.09438), measured from a run's snapshots."""
