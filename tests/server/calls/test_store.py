import asyncio
import contextlib
import stat

import pytest
from conftest import pcm, run
from server_helpers import SWAHILI, eventually, needs_redis, redis_server, replies, serving

import ulimi
from ulimi.server.calls.store import Entry, open_store


@pytest.fixture(params=["file", pytest.param("redis", marks=needs_redis)])
def location(request, tmp_path, redis_socket):
    if request.param == "file":
        yield str(tmp_path / "verdicts.sqlite")
    else:
        with redis_server(redis_socket) as address:
            yield address


def test_an_id_is_claimed_once_until_it_expires(location):
    async def check():
        first, second = open_store(location), open_store(location)
        assert sum(await asyncio.gather(*(store.add(Entry("a", "1", 60)) for store in [first, second] * 5))) == 1
        await first.save([Entry("a", "2", 60)])
        assert (await second.load("a"), await second.load("b")) == ("2", None)
        await first.save([Entry("a", "3", 0.01)])
        await asyncio.sleep(0.05)
        assert await second.load("a") is None
        assert await second.add(Entry("a", "4", 60))
        await asyncio.gather(first.close(), second.close())

    asyncio.run(check())


def test_a_local_store_keeps_only_the_latest_calls(monkeypatch):
    async def check():
        store = open_store(None)
        for call_id in "abcde":
            await store.add(Entry(call_id, "first", 60))
            await store.save([Entry(call_id, "last", 60)])
        assert [await store.load(call_id) for call_id in "abcde"] == [None, None, "last", "last", "last"]
        await store.close()

    monkeypatch.setattr("ulimi.server.calls.store.MAX_LOCAL_KEYS", 3)
    asyncio.run(check())


def test_a_file_is_private_and_another_kind_of_file_is_left_alone(tmp_path):
    asyncio.run(open_store(str(new := tmp_path / "new.sqlite")).close())
    assert stat.S_IMODE(new.stat().st_mode) == 0o600
    (notes := tmp_path / "notes.txt").write_text(text := "not a database\n" * 99)
    with pytest.raises(ulimi.UlimiError, match=r"notes\.txt"):
        open_store(str(notes))
    assert notes.read_text() == text


def test_servers_that_share_a_store_share_verdicts_and_ids(model, location):
    with serving(model, store=location) as first, serving(model, store=location) as second:
        for call_id, (taker, other) in {"one": (first, second), "two": (second, first)}.items():
            verdict = taker.call(f"/v1/stream?id={call_id}", [pcm(SWAHILI), "end"])[-1]
            assert "another call" in other.call(f"/v1/stream?id={call_id}", ["end"])[-1]["message"]
            assert other.verdict(call_id) == taker.verdict(call_id) == verdict
    with serving(model, store=location) as restarted:
        assert restarted.verdict("one")["language"] == "sw"


@needs_redis
def test_a_call_outlives_redis_and_the_server_recovers(model, redis_socket):
    with contextlib.ExitStack() as stack:
        with redis_server(redis_socket) as address:
            server = stack.enter_context(serving(model, store=address))
            stream = stack.enter_context(server.socket("/v1/stream?id=open"))
            eventually(lambda: "id" in server.verdict("open"))
        stream.send(pcm(SWAHILI))
        assert replies(stream)[-1]["language"] == "sw"
        assert [server.get(path).status_code for path in ("/healthz", "/readyz", "/v1/calls/other")] == [200, 503, 503]
        assert server.verdict("open")["final"]
        assert "store" in server.call("/v1/stream", [])[-1]["message"]
        with redis_server(redis_socket):
            assert server.get("/readyz").status_code == 200
            assert server.call("/v1/stream", [pcm(SWAHILI), "end"])[-1]["language"] == "sw"


def test_a_store_that_is_down_at_the_start_is_explained_without_its_password(model_file, redis_socket):
    error = run("serve", "-m", model_file, "--port", 0, "--store", f"unix://:hunter2@{redis_socket}", status=1).stderr
    assert "--store" in error
    assert "hunter2" not in error
