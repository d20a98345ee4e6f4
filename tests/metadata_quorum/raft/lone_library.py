"""pysyncobj with its hooks but no guards and no pump, for a test to drive by hand."""

from pathlib import Path
from random import Random

from metadata_quorum.raft.journal import Journal
from metadata_quorum.raft.library import Library
from tests.simulation.disk import SimulatedDisk


class LoneLibrary:
    def __init__(self, peer_ids=(1, 2), applied_index=1, seed=0, journal=None):
        self.journal = journal or Journal(SimulatedDisk(), Path("/quorum"), 0, [0, *peer_ids])
        self.sent = []
        self.may_stand = True
        self.library = Library(
            voter_id=0,
            peer_ids=peer_ids,
            journal=self.journal,
            applied_index=applied_index,
            random=Random(seed),
            send=lambda peer_id, message: self.sent.append((peer_id, message)),
            may_stand=lambda: self.may_stand,
        )

    def tick(self, now):
        """Returns who was sent what kind of message."""
        self.sent.clear()
        self.library.set_clock(now)
        self.library.tick()
        return sorted((peer_id, message["type"]) for peer_id, message in self.sent)

    def win_election(self):
        """Leaves the clock at 1."""
        self.tick(1.0)
        self.library.receive(1, {"type": "response_vote", "term": self.journal.term})
        return self
