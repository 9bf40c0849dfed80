import contextlib
import socket

import numpy as np
from conftest import pcm, ringback
from hypothesis import given
from hypothesis import strategies as st
from server_helpers import SWAHILI, audio_packets, new_id, packet, serving, wait_for_hang_up

PACKETS = st.builds(packet, st.sampled_from([0, 1, 3, 0x10, 0x12, 0x18, 0x19, 0xFF]), st.binary(max_size=17))


def test_it_hangs_up_at_the_verdict_whatever_other_clients_do(server):
    call_id, cut_id, audio = new_id(), new_id(), pcm(np.concatenate([ringback(4), SWAHILI]))
    good = server.dial(call_id)
    good.sendall(packet(3, b"5"))
    with socket.create_connection(server.audiosocket, 60) as rubbish, server.dial(new_id()):
        rubbish.sendall(b"GET / HTTP/1.1\r\n\r\n")
        with server.dial(cut_id) as cut:
            cut.sendall(packet(0x10, bytes(320))[:100])
        assert server.final(cut_id)["status"] == "no_speech"
        good.sendall(audio_packets(audio))
        wait_for_hang_up(good)
    verdict = server.verdict(call_id)
    assert (verdict["final"], verdict["language"]) == (True, "sw")
    assert verdict == server.call("/v1/stream", [audio, "end"])[-1] | {"id": call_id}


def test_a_silent_line_is_kept_alive(server):
    with server.dial(new_id()) as line:
        assert line.recv(3) == packet(0x10, bytes(320))[:3]


def test_only_allowed_peers_are_answered(model):
    with serving(model, allow_peer=["127.0.0.2"]) as server, socket.create_connection(server.audiosocket, 60) as line:
        assert line.recv(3) == b""


@given(st.lists(PACKETS | st.binary(max_size=3), max_size=5))
def test_any_packets_end_in_a_hang_up_and_a_final_verdict(server, packets):
    line = server.dial(call_id := new_id())
    line.sendall(b"".join(packets))
    with contextlib.suppress(OSError):
        line.shutdown(socket.SHUT_WR)
    wait_for_hang_up(line)
    assert server.verdict(call_id).items() >= {"status": "no_speech", "final": True}.items()
