from so101d.core.messages import Note
from so101d.ipc.channel import Channel, socket_pair
from so101d.ipc.ring import SLOTS, Ring, RingIndex, create_ring


def test_a_sender_drops_instead_of_waiting_for_its_reader():
    sender, reader = (Channel(end, Note) for end in socket_pair())
    sent = [sender.send(Note(number, "x" * 10_000)) for number in range(1000)]
    assert not sent[-1]
    assert [note.level for note in reader.receive()] == list(range(sum(sent)))


def test_garbage_does_not_end_a_reader():
    ours, theirs = socket_pair()
    theirs.send(b"\x80\x04garbage")
    Channel(theirs, Note).send(Note(1, "whole"))
    assert Channel(ours, Note).receive() == [Note(1, "whole")]


def test_a_ring_gives_the_named_frame_or_none_but_never_another():
    descriptor = create_ring(12)
    writer, reader, index = Ring(descriptor), Ring(descriptor), RingIndex(descriptor)
    assert index.newest() is None
    for number in range(1, SLOTS + 3):
        writer.put(memoryview(bytes([number] * 12)), 2, 2, number / 30)
    assert (index.newest().number, index.newest().captured) == (SLOTS + 2, (SLOTS + 2) / 30)
    assert reader.copy(3) == (bytes([3] * 12), 2, 2)
    assert reader.copy(2) is None
