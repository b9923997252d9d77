import random
import shutil

import pytest

WORDS = ["-v", "-n 3", "-vn4", "--name=a", "--name 'b c'", "--verb", "--stage 2", "file", '"it\'s"', "-- -n"]


@pytest.mark.skipif(not shutil.which("getopt"), reason="needs getopt")
@pytest.mark.parametrize("seed", range(12))
def test_getopt_rewrites_arguments_as_the_real_one_does(bash, ours, seed):
    arguments = " ".join(random.Random(seed).sample(WORDS, 4))
    text = f'eval set -- "$(getopt -o vn: --long name:,verbose,stage: -n x -- {arguments})"\npython "$@"\n'
    assert ours(text) == bash(text)
