"""Launches and transfers on a PCIe card."""

import pytest

from gemmgen import Spec
from gemmgen.design.problem import Problem
from gemmgen.timing.card import card_cost

CARD = Spec(device="u250", pes=8, lanes=8, tile_n=64, tile_m=64)


def test_a_call_moves_three_matrices_and_launches_once():
    cost = card_cost(CARD, [Problem(512, 512, 512, count=2)])
    assert (cost.launches, cost.transfers, cost.transferred) == (2, 6, 6 << 20)
    assert cost.launch_seconds == pytest.approx(150e-6)
    assert cost.transfer_seconds == pytest.approx(650e-6, rel=0.01)
    assert cost.b_transfer_seconds == pytest.approx(cost.transfer_seconds / 3)


def test_units_on_their_own_banks_each_get_a_copy_of_a():
    cost = card_cost(CARD.replace(units=2), [Problem(8, 512, 512)])
    assert (cost.launches, cost.transfers) == (2, 6)
    assert cost.transferred == 4 * 512 * (2 * 8 + 512 + 8)
    assert cost.launch_seconds == pytest.approx(82.5e-6)


def test_an_idle_unit_and_an_empty_call_cost_nothing():
    assert card_cost(CARD.replace(units=3), [Problem(1, 8, 1), Problem(0, 8, 8)]).launches == 1


@pytest.mark.parametrize("device", [None, "kv260", "ecp5-85f"])
def test_only_a_card_has_these_costs(device):
    assert card_cost(CARD.replace(device=device), [Problem(8, 8, 8)]) is None
