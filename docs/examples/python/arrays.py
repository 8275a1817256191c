"""Sums an array from each rank: goccl run -n 4 -- python arrays.py"""

import numpy as np

import goccl

with goccl.init() as comm:
    data = np.full(3, comm.rank, np.float32)
    comm.all_reduce(data)
    print(f"rank {comm.rank} has {data}")
