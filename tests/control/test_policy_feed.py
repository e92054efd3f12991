from so101d.control.controller import Moment
from so101d.control.policy_feed import PolicyFeed
from so101d.core.conditions import Condition, Finding
from so101d.core.messages import Chunk
from so101d.core.schedule import Grid

POSE = (2000,) * 6
RAISED = Finding(Condition.POLICY_RAISED, detail="KeyError")


class Link:
    def __init__(self):
        self.coming = []

    def send(self, message):
        return True

    def wait(self, until):
        return False

    def receive(self):
        come, self.coming = self.coming, []
        return come


def tick(feed, slot):
    moment = Moment(slot, slot / 30, 1, POSE, (), POSE)
    return feed.target(moment)[0], feed.findings(moment, asked=True)


def test_a_dead_policy_s_last_chunk_does_not_drive_however_late_it_is_read():
    feed = PolicyFeed(link := Link(), Grid(0, 1 / 30), [])
    tick(feed, 0)
    link.coming = [Chunk(0, 1, [POSE] * 300, 0.01)]
    assert tick(feed, 1) == (POSE, [])
    link.coming = [Chunk(1, 1, [POSE] * 300, 0.01)]
    feed.forget(2, absent=True)
    assert [tick(feed, slot) for slot in range(2, 90)] == [(None, [])] * 88


def test_one_failure_among_good_answers_is_told():
    feed = PolicyFeed(link := Link(), Grid(0, 1 / 30), [])
    tick(feed, 0)
    link.coming = [Chunk(0, 1, [], 0, trouble=RAISED), Chunk(1, 1, [POSE], 0)]
    assert tick(feed, 1) == (POSE, [RAISED])
    link.coming = [Chunk(2, 1, [POSE], 0)]
    assert tick(feed, 2) == (POSE, [])


def test_a_target_is_as_old_as_the_picture_of_the_chunk_that_is_being_played():
    feed = PolicyFeed(link := Link(), Grid(0, 1 / 30), [])
    chunks = {
        1: Chunk(0, 1, [POSE] * 40, 0.1, steps=10, captured=5.0),
        8: Chunk(7, 1, [POSE] * 40, 0.1, steps=10, captured=6.0),
    }
    captured = []
    for slot in range(13):
        link.coming = [chunks[slot]] if slot in chunks else []
        captured.append(feed.target(Moment(slot, slot / 30, 1, POSE, (), POSE))[1].captured)
    assert captured == [None, *[5.0] * 10, 6.0, 6.0]
