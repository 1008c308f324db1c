"""The architecture of Huang and Belongie (2017), and its ablations."""
