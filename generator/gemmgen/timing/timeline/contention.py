"""How a shared bank delays what is needed now by serving what is not needed yet.

A bank serves requests in order of arrival. So a word that the array waits for queues behind the
other readers' head starts and the writer's share, and a write queues behind every reader.
"""

from gemmgen.design.buffers import WRITE_DEPTH
from gemmgen.timing.memory import LEAST_BURST, Bank
from gemmgen.timing.timeline.tiles import ROUND_TRIP, Tile, shared
from gemmgen.timing.timeline.traffic import NOTHING, Traffic


class Contention:
    def __init__(self, bank: Bank, totals: dict[str, Traffic], start: float) -> None:
        """`totals` are the whole call's reads, by port."""
        self.rate, self.start = bank.words_per_cycle, start
        self.writes = "c" in bank.ports
        self.totals = {port: totals[port] for port in bank.ports if port != "c"}
        self.side = totals["c"] if self.writes else NOTHING
        #: When the bank has served the operand words in `used`, and all that got in between.
        self.clock = start
        self.used = dict.fromkeys(self.totals, 0.0)
        self.side_fetched = 0.0
        #: The cycles that C's port still has to claim, in all and for each word written.
        self.unwritten = self.write_price = 0.0
        #: When the writer last got work.
        self.released = 0.0
        self._margins = dict.fromkeys(self.totals, (0.0,) * 5)

    @property
    def clocks(self) -> list[float]:
        return [self.clock, self.released, self.unwritten, self.side_fetched, *self.used.values()]

    @clocks.setter
    def clocks(self, values: list[float]) -> None:
        values = [max(value, 0) for value in values]
        self.clock, self.released, self.unwritten, self.side_fetched, *used = values
        self.used = dict(zip(self.used, used, strict=True))

    @property
    def margins(self) -> list[float]:
        """Where one of these changes its sign, the clocks change their pace."""
        leads = (margin for margins in self._margins.values() for margin in margins)
        return [self.unwritten, self.side.words - self.side_fetched, *leads]

    def serve(self, tile: Tile, steps: int, block: str | None = None) -> float:
        """When the array can have the words of so many steps, and of a "full" or "last" block."""
        needs = {port: tile.operands[port].need(steps, block) for port in self.used}
        turns = max(need.words / self.totals[port].window for port, need in needs.items())
        reading = sum(need.cost for need in needs.values()) / self.rate
        if not reading:
            return 0
        # The writer gets its turns only among the reads that were not served ahead of it.
        turns *= min(max(self.clock + reading - self.released, 0) / reading, 1)
        written = min(self.unwritten, turns * WRITE_DEPTH * self.write_price)
        self.unwritten -= written
        self.clock += reading + written
        for port, need in needs.items():
            self.used[port] += need.words
        waits = [
            self._head_starts(tile, port) + tile.operands[port].delay
            for port, need in needs.items()
            if need.words
        ]
        return self.clock + max(waits)

    def serve_rest(self, tile: Tile, steps: int) -> float:
        """When the last of a block's remaining steps can start.

        The wait behind the other reader's head start peaks soon after a port's first window of
        words, so the steps around there are taken a few at a time.
        """
        final = 0.0
        while steps:
            piece = min(steps, *(self._piece(tile, port, steps) for port in self.used))
            steps -= piece
            final = max(final, self.serve(tile, piece) + steps * tile.step)
        return final

    def _piece(self, tile: Tile, port: str, steps: int) -> int:
        words, window = tile.operands[port].per_step.words, self.totals[port].window
        if not words or self.used[port] > 2 * window:
            return steps
        return int(max(window - self.used[port], window / 8) / words) + 1

    def _head_starts(self, tile: Tile, port: str) -> float:
        """The time spent on the other operand's later words by now. The epilogue's is charged."""
        mine, used = tile.operands[port].total, self.used[port]
        # All ask for a burst a cycle until their windows are full, and take turns after that.
        asked_at = min(used, mine.window) / mine.burst_length
        if used > mine.window:
            pace = (mine.price + LEAST_BURST / mine.burst_length) / self.rate
            asked_at = max(asked_at, ROUND_TRIP + (used - mine.window) * pace)

        def share(other: Traffic) -> float:
            return min(asked_at * other.burst_length, max(used, other.window))

        side_room = min(self.side.window, self.side.words)
        fetched = max(min(share(self.side), side_room) - self.side_fetched, 0)
        self.side_fetched += fetched
        self.clock += fetched * self.side.price / self.rate

        lead = turn = room = left = 0.0
        for name in self.used.keys() - {port}:
            other, total = tile.operands[name], self.totals[name]
            turn = share(other.total) - self.used[name]
            room = total.window + other.slack * other.per_step.words
            # The awaited word was asked for a window ago, when less of the other had been used.
            since = max(mine.window - tile.operands[port].full_block.words, 0)
            room -= min(since * other.total.words / mine.words, self.used[name])
            left = total.words - self.used[name]
            lead = max(min(turn, room, left), 0) * total.price / self.rate
        margins = (used - mine.window, share(self.side) - side_room)
        self._margins[port] = (*margins, turn, turn - room, min(turn, room) - left)
        return lead

    def hold(self, tile: Tile, until: float) -> None:
        """The readers can go no further before then, which leaves the bank to the writer."""
        idle = max(until - shared(tile, self.totals, self.rate).ahead - self.clock, 0)
        self.clock += idle
        self.unwritten = max(self.unwritten - min(idle, max(self.clock - self.released, 0)), 0)

    def backlog(self, now: float) -> float:
        """When the reads that have reached the bank by now are served."""
        lead = 0.0
        for port, total in self.totals.items():
            used = self.used[port]
            asked = min((now - self.start) * total.burst_length, used + total.window, total.words)
            lead += max(asked - used, 0) * total.price / self.rate
        return self.clock + lead - ROUND_TRIP

    def release(self, tile: Tile, now: float, most_rows: float) -> None:
        """The tile's results are in the queues, which hold `most_rows` at the most."""
        row = tile.results.row_written
        side = max(min(tile.side.words, self.side.words - self.side_fetched), 0)
        self.side_fetched += side
        per_row = (row.cost + side * tile.side.price / tile.rows) / self.rate
        self.write_price = per_row / row.words
        self.released = now
        waiting = self.unwritten + tile.rows * per_row
        self.unwritten = min(waiting, most_rows * per_row)
        self.clock += waiting - self.unwritten
