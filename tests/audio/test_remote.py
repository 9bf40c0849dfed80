import csv
import io
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
import s3fs
from conftest import TEST, run

import ulimi
from ulimi.audio.sources import Upload

CLIPS = {f"{language}.opus": TEST / language / "m3/0.opus" for language in ("en", "sw")}


class Bucket(BaseHTTPRequestHandler):
    """As much of S3 as reading takes: ListObjectsV2, HeadObject, and GetObject with a range."""

    def do_GET(self):
        self.server.requests.append(self.path)
        url, objects = urlsplit(self.path), self.server.objects
        key, query = unquote(url.path).removeprefix("/bucket/"), parse_qs(url.query)
        status, body = (200, objects[key]) if key in objects else (404, b"<Error><Code>NoSuchKey</Code></Error>")
        if "list-type" in query:
            keys = [key for key in objects if key.startswith(query.get("prefix", [""])[0])]
            entries = "".join(f"<Contents><Key>{key}</Key><Size>{len(objects[key])}</Size></Contents>" for key in keys)
            status, body = (
                200,
                f"<ListBucketResult><KeyCount>{len(keys)}</KeyCount>{entries}</ListBucketResult>".encode(),
            )
        elif status == 200 and (wanted := self.headers["Range"]):
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            status, body = 206, body[first : last + 1]
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket(monkeypatch):
    with tarfile.open(fileobj=(shard := io.BytesIO()), mode="w") as archive:
        for name, path in CLIPS.items():
            archive.add(path, name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.objects = {f"calls/{name}": path.read_bytes() for name, path in CLIPS.items()}
        server.objects |= {"calls/notes.txt": b"no audio", "train.tar": shard.getvalue()}
        server.requests = []
        settings = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_file_a_folder_and_a_shard_in_a_bucket(model, bucket):
    assert model.identify("s3://bucket/calls/sw.opus").probabilities == model.identify(CLIPS["sw.opus"]).probabilities
    *found, missing = model.identify_all(["s3://bucket/calls", "s3://bucket/train.tar", "s3://bucket/no.wav"], jobs=1)
    assert [(each.path.removeprefix("s3://bucket/"), each.language) for each in found] == [
        *[("calls/en.opus", "en"), ("calls/sw.opus", "sw")],
        *[("train.tar#en.opus", "en"), ("train.tar#sw.opus", "sw")],
    ]
    assert missing.message == "s3://bucket/no.wav: nothing is there. Check the address"


def test_the_command_resumes_addresses_from_another_folder(model_file, bucket, tmp_path):
    arguments = ["-m", model_file, "-j", 1, "-o", output := tmp_path / "out.csv", "--resume"]
    run("segment", "s3://bucket/calls/en.opus", *arguments, cwd=tmp_path)
    run("segment", "s3://bucket/calls/", *arguments)
    rows = csv.DictReader(output.read_text().splitlines())
    assert [(row["path"], row["language"]) for row in rows] == [
        (f"s3://bucket/calls/{name}", name[:2]) for name in CLIPS
    ]


def test_a_zip_file_is_read_where_it_lies(model, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "calls.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, clip in CLIPS.items():
            archive.write(clip, f"day/{name}")
    results = model.identify_all(f"zip://::{path}", jobs=1)
    assert [(each.path, each.language) for each in results] == [
        (f"zip://day/{name}::{path}", name[:2]) for name in CLIPS
    ]


def test_a_list_reaches_the_network_only_when_it_is_allowed_to(model, bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    address = "s3://bucket/calls/sw.opus"
    (tmp_path / "list.csv").write_text(f"path,language,start\n{address},sw,1\ns3://bucket/train.tar#en.opus,en,\n")
    [refused] = model.identify_all("list.csv", jobs=1)
    assert "--allow-addresses" in refused.message
    with pytest.raises(ulimi.UlimiError, match="--allow-addresses"):
        ulimi.identify_list("list.csv", "out.csv", model=model)
    assert {row.verdict for row in ulimi.check("list.csv", model=model, jobs=1).rows} == {"error"}
    assert next(model.identify_all({"path": address}, jobs=1)).status == "error"
    with CLIPS["en.opus"].open("rb") as file:  # as the server passes on a client's file and its name
        assert model.identify(Upload(file, address)).language == "en"
    assert not bucket.requests
    allowed = ulimi.identify_list("list.csv", "out.csv", model=model, allow_addresses=True, jobs=1)
    assert [each.language for each in allowed] == ["sw", "en"]
    assert [each.language for each in model.identify_all("out.csv", allow_addresses=True, jobs=1)] == ["sw", "en"]
