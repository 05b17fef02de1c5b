import pytest

from physics.soak import soak


@pytest.mark.parametrize("seed", range(25))
def test_a_random_scene_gains_no_energy_and_stays_in_its_box(seed):
    rise, outside = soak(seed)
    assert rise < 1e-3
    assert outside < 0
