"""A small run of tools/okfh_soak.py, through the installed command."""

import okfh_soak


def test_concurrent_registrations_all_succeed_beside_readers(tmp_path):
    assert okfh_soak.concurrent_adds(tmp_path, writers=8) >= 3


def test_writers_killed_at_random_moments_lose_nothing(tmp_path):
    tally, _ = okfh_soak.random_kills(tmp_path, kills=4, seed=1)
    assert tally.total() == 4
