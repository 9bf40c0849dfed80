"""A call that has ended has a final verdict or none, whatever failed."""

import asyncio
import contextlib
import time

import redis
from conftest import pcm
from server_helpers import (
    SWAHILI,
    eventually,
    needs_redis,
    open_calls,
    redis_server,
    replies,
    serve_command,
    serving,
    with_one_worker,
    workers_of,
)

from ulimi.server.calls.store import open_store
from ulimi.server.calls.verdicts import LEASE_SECONDS, Verdicts


def test_a_provisional_verdict_lasts_as_long_as_its_call_and_is_not_given_for_routing(model, monkeypatch):
    monkeypatch.setattr("ulimi.server.calls.verdicts.LEASE_SECONDS", 0.3)
    monkeypatch.setattr("ulimi.server.service.RENEW_SECONDS", 0.05)
    with serving(model, idle_seconds=600) as server, contextlib.ExitStack() as stack:
        (stream,) = open_calls(server, stack, ["open"])
        time.sleep(0.6)
        assert eventually(lambda: server.verdict("open").get("language"), 0.5) == "sw"
        assert server.get("/v1/calls/open?final=true").status_code == 404
        stream.send("end")
        assert replies(stream)[-1] == server.get("/v1/calls/open?final=true").json()


def test_a_killed_worker_leaves_no_provisional_verdict(model_file):
    options = ("-m", model_file, "--workers", 2, "--idle-seconds", 600)
    with serve_command(*options) as server, contextlib.ExitStack() as stack:
        killed, survivor = workers_of(server)
        with_one_worker(server, killed, lambda: open_calls(server, stack, ["a", "b", "c"]))
        (spared,) = with_one_worker(server, survivor, lambda: open_calls(server, stack, ["spared"]))
        killed.kill()
        killed.wait(60)
        time.sleep(LEASE_SECONDS)
        assert {server.get(f"/v1/calls/{name}").status_code for name in "abc"} == {404}
        spared.send("end")
        assert replies(spared)[-1] == server.final("spared")


@needs_redis
def test_calls_that_end_while_redis_is_stopped_have_final_verdicts_once_it_is_back(model, redis_socket):
    with contextlib.ExitStack() as stack:
        with redis_server(redis_socket) as address:
            server = stack.enter_context(serving(model, store=address, idle_seconds=600))
            other = stack.enter_context(serving(model, store=address))
            streams = open_calls(server, stack, "abc")
        for stream in streams:
            stream.send("end")
        finals = [replies(stream)[-1] for stream in streams]
        assert {each["final"] for each in finals} == {True}
        with redis_server(redis_socket):
            eventually(lambda: server.get("/readyz").status_code == 200)
            assert [other.verdict(name) for name in "abc"] == finals


@needs_redis
def test_a_worker_is_replaced_while_redis_is_stopped(model_file, redis_socket):
    with contextlib.ExitStack() as stack:
        with redis_server(redis_socket) as address:
            options = ("-m", model_file, "--workers", 2, "--store", address, "--idle-seconds", 600)
            server = stack.enter_context(serve_command(*options))
            killed, survivor = workers_of(server)
            with_one_worker(server, killed, lambda: open_calls(server, stack, ["lost"]))
        killed.kill()
        (replacement,) = eventually(lambda: set(workers_of(server)) - {survivor, killed})
        assert with_one_worker(server, replacement, lambda: server.get("/healthz")).status_code == 200
        with redis_server(redis_socket):
            eventually(lambda: server.get("/readyz").status_code == 200)
            eventually(lambda: server.get("/v1/calls/lost").status_code == 404, LEASE_SECONDS)
            assert server.call("/v1/stream", [pcm(SWAHILI), "end"])[-1]["language"] == "sw"


@needs_redis
def test_a_store_that_refuses_writes_is_not_ready(model, redis_socket):
    with redis_server(redis_socket) as address, serving(model, store=address) as server:
        for memory, status in [(1, 503), (0, 200)]:
            with redis.from_url(address) as client:
                client.config_set("maxmemory", memory)
            assert server.get("/readyz").status_code == status


def test_a_claim_that_is_sent_twice_succeeds_for_its_own_call_alone():
    async def check():
        store = open_store(None)
        add = store.add

        async def add_again_after_a_lost_reply(entry):
            await add(entry)
            return await add(entry)

        store.add = add_again_after_a_lost_reply
        verdicts = Verdicts(store, None)
        assert [await verdicts.claim("a", 60) for _ in range(2)] == [True, False]
        await verdicts.close()

    asyncio.run(check())
