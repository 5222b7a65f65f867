"""The search over units, B's ports and the bus. Each choice of them has a `Space` of sizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import accumulate, product
from math import inf
from operator import ne
from typing import Any, NamedTuple

from gemmgen.design.keys import B_PORTS, BUS_BYTES, MOST_UNITS
from gemmgen.design.spec import Spec
from gemmgen.rules.shape import has_masters_for
from gemmgen.search.coarse import WHOLE_SPACE, Candidate, CoarseSearch

#: Small spaces are all searched whole if they have at most this number of rows together.
_ALL_WHOLE = 2 * WHOLE_SPACE
#: More units, more ports or a narrower bus must save this share of the time.
_WORTHWHILE = 0.015
#: The most spaces that are surveyed.
_SURVEYS = 3
#: The most spaces that are climbed in after their survey, and how far behind the best one may be.
_CLIMBS, _CLIMB_MARGIN = 2, 1.12
#: How often the search may move on from its best space to a neighbouring one.
_MOVES = 3


class Ports(NamedTuple):
    """The keys that a space holds fixed."""

    units: int
    b_ports: int
    bus_bytes: int


def port_choices(base: Spec, pins: Mapping[str, Any], several_units: bool) -> list[Ports]:
    """Those that the board has masters for, the simplest first."""
    board = base.board
    assert board is not None
    values = {
        "units": range(1, MOST_UNITS + 1) if several_units else [1],
        # Without a stated number of masters, more ports than banks would only share those.
        "b_ports": [n for n in B_PORTS if board.masters or n <= board.bank_count],
        "bus_bytes": [n for n in reversed(BUS_BYTES) if n <= base.bus_bytes],
    }
    choices = product(*([pins[key]] if key in pins else values[key] for key in values))
    return [Ports(*choice) for choice in choices if has_masters_for(base, *choice[:2])]


class PortSearch:
    """Spends the effort on the spaces that can win. `begin` gives one's search, if it is legal."""

    def __init__(
        self, choices: list[Ports], dies: int, begin: Callable[[Ports], CoarseSearch | None]
    ) -> None:
        self._choices, self._dies, self._begin = choices, dies, begin
        self._begun: dict[Ports, CoarseSearch | None] = {}
        rows = accumulate(one.space.size for one in map(self._search, choices) if one)
        #: Whether every design is timed.
        self.whole = all(total <= _ALL_WHOLE for total in rows) and all(
            search.whole for search in self._searches.values()
        )

    @property
    def weighed(self) -> int:
        return sum(search.weighed for search in self._searches.values())

    def candidates(self) -> list[Candidate]:
        """The designs that were found to fit, fastest first."""
        if self.whole:
            for search in self._searches.values():
                search.survey()
        elif surveyed := self._survey_promising():
            ahead = sorted(surveyed, key=surveyed.__getitem__)[:_CLIMBS]
            near = [one for one in ahead if surveyed[one] <= _CLIMB_MARGIN * surveyed[ahead[0]]]
            for ports in near:
                self._searches[ports].climb(effort=1 / len(near))
            self._move_on(set(near))
        kept = [self._searches[ports] for ports in _worthwhile(self._fastest_found())]
        return sorted((one for search in kept for one in search.found), key=lambda one: one.rank)

    def _search(self, ports: Ports) -> CoarseSearch | None:
        if ports not in self._begun:
            self._begun[ports] = self._begin(ports)
        return self._begun[ports]

    @property
    def _searches(self) -> dict[Ports, CoarseSearch]:
        return {ports: search for ports in self._choices if (search := self._begun.get(ports))}

    def _fastest_found(self) -> dict[Ports, float]:
        return {ports: one.cycles for ports, s in self._searches.items() for one in s.found[:1]}

    def _prospects(self) -> dict[Ports, float]:
        """Doubles the ports and halves the bus while that gains.

        It adds units until one more on every die has gained nothing.
        """
        prospects: dict[Ports, float] = {}
        spent: list[Ports] = []
        for ports in self._choices:
            units, b_ports, bus_bytes = ports
            best = min(_worthwhile(prospects), key=prospects.__getitem__, default=ports)
            if units > best.units + self._dies:
                break
            if any(one.units == units and _is_simpler(one, ports) for one in spent):
                continue
            if search := self._search(ports):
                before = ports._replace(b_ports=b_ports // 2), Ports(units, b_ports, 2 * bus_bytes)
                if search.prospect > (1 - _WORTHWHILE) * min(prospects.get(p, inf) for p in before):
                    spent.append(ports)
                prospects[ports] = search.prospect
        return prospects

    def _survey_promising(self) -> dict[Ports, float]:
        """Surveys the spaces with the best prospects, and others only while nothing fits."""
        prospects = self._prospects()
        worthy = _worthwhile(prospects)
        for ports in sorted(prospects, key=lambda ports: (ports not in worthy, prospects[ports])):
            found = self._fastest_found()
            is_hopeless = ports not in worthy or prospects[ports] > min(found.values(), default=inf)
            if found and (is_hopeless or len(found) == _SURVEYS):
                break
            self._searches[ports].survey()
        self._survey_roomier(prospects)
        return self._fastest_found()

    def _survey_roomier(self, prospects: Mapping[Ports, float]) -> None:
        """Prospects are too rough to show what a small die adds, so that gets a survey too."""
        if found := self._fastest_found():
            luts = {ports: ports.units * self._searches[ports].room.lut for ports in prospects}
            used, limit = max(luts[ports] for ports in found), min(found.values())
            roomier = [ports for ports in prospects if (1 - _WORTHWHILE) * luts[ports] > used]
            for ports in sorted(roomier, key=prospects.__getitem__)[:1]:
                if prospects[ports] < (1 - _WORTHWHILE) * limit:
                    self._searches[ports].survey()

    def _move_on(self, climbed: set[Ports]) -> None:
        """Tries the best design in the spaces that differ in one key, and climbs where it gains.

        A prospect does not see what a port costs in resources, or how it shortens a call's start.
        """
        for _ in range(_MOVES):
            cycles = self._fastest_found()
            here = min(_worthwhile(cycles), key=cycles.__getitem__)
            best, limit = self._searches[here].found[0], (1 - _WORTHWHILE) * cycles[here]
            for ports in self._choices:
                is_near = sum(map(ne, ports, here)) == 1 and ports not in climbed
                is_near &= abs(ports.units - here.units) <= self._dies
                is_near &= 2 * ports.bus_bytes >= here.bus_bytes
                if is_near and (search := self._search(ports)) and search.prospect < limit:
                    search.visit(best, _CLIMB_MARGIN * best.cycles)
            others = {p: own for p, own in self._fastest_found().items() if p not in climbed}
            there = min(_worthwhile(others), key=others.__getitem__, default=None)
            if there is None or others[there] >= limit:
                return
            climbed.add(there)
            self._searches[there].climb(effort=1 / _CLIMBS)


def _is_simpler(one: Ports, other: Ports) -> bool:
    no_more = one.units <= other.units and one.b_ports <= other.b_ports
    return no_more and one.bus_bytes >= other.bus_bytes


def _worthwhile(cycles: Mapping[Ports, float]) -> list[Ports]:
    """Those that are clearly faster than every simpler one that is kept. The simplest go first."""
    kept: list[Ports] = []
    for ports, own in cycles.items():
        if all(own < (1 - _WORTHWHILE) * cycles[one] for one in kept if _is_simpler(one, ports)):
            kept.append(ports)
    return kept
