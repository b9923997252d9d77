import pytest


@pytest.mark.parametrize(
    ("line", "sizes"),
    [
        ("[INFO] [launch.py:164:main] dist_world_size=8", [8]),
        ("WORLD INFO DICT: {'10.0.0.1': [0, 1, 2], 'node 2': [0, 1]}", [5]),
        ("nnodes=1, num_local_procs=4, node_rank=0", [4]),
        ("nnodes=2, num_local_procs=4, node_rank=0", []),
        ("  global_world_sizes=[16, 16]", [16]),
        ("\t`--num_processes` was set to a value of `8`", [8]),
        ("\t`--num_machines` was set to a value of `1`", []),
        ("Num processes: 7", [7]),
        ("Discovered MPI settings of world_rank=0, local_rank=0, world_size=8, master_port=29500", [8]),
        ("[rank5]: hello", []),
    ],
)
def test_launcher_lines(read, line, sizes):
    assert [hit.number("world_size").data for hit in read(line).world_sizes] == sizes
