import pytest

from analyzer.frameworks.verl.keys import load_table
from analyzer.frameworks.verl.names import PACKAGE
from tests.frameworks.verl.tables import ppo_defaults


def keys_of(version):
    return set(ppo_defaults(version))


def test_the_table_covers_the_releases_that_are_modelled():
    releases = load_table("ppo").releases
    assert (releases[0], releases[-1]) == (PACKAGE.oldest, PACKAGE.newest)


@pytest.mark.parametrize(
    ("added", "dropped", "expected"),
    [
        (set(), set(), ("0.5", "0.6")),
        ({"data.my_own"}, set(), ("0.5", "0.6")),
        ({"critic.enable"}, set(), ("0.5", "0.6.1")),
        (set(), {"trainer.use_legacy_worker_impl"}, ("0.4.1", "0.6")),
    ],
)
def test_a_checkout_is_placed_by_its_keys(added, dropped, expected):
    assert load_table("ppo").likest(keys_of("0.5") - dropped | added) == (("0.5", "0.6"), expected)
