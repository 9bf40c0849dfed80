from hypothesis import given
from hypothesis import strategies as st

from ulimi.server.protocols.telnyx import ReorderBuffer


def released(buffer, numbers):
    return list(b"".join(buffer.add(number, bytes([number])) for number in numbers))


@given(st.permutations([*range(1, 20), 3, 7]))
def test_any_order_within_the_window_comes_out_in_order_once(numbers):
    assert released(ReorderBuffer(20), numbers) == list(range(1, 20))


def test_a_lost_frame_is_waited_for_only_so_long():
    buffer = ReorderBuffer(3)
    assert released(buffer, [0, 1, 3, 4, 5]) == [0, 1]
    assert released(buffer, [6, 2, 9, 8]) == [3, 4, 5, 6]
    assert list(buffer.flush()) == [8, 9]
