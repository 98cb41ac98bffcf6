"""Object stores, against moto's S3 server on loopback."""

import io
import itertools
import socket
import threading
import urllib.request
import uuid

import polars as pl
import pytest
from moto.server import ThreadedMotoServer
from polars.testing import assert_frame_equal

import polars_nmae as pn
import polars_nmae.distributed
from polars_nmae.cli.app import main
from polars_nmae.core.errors import strip_secrets
from polars_nmae.inputs.opening import open_data
from tests.summaries.test_distributed import client  # noqa: F401
from tests.support import sample

FRAME = sample(300)
SUMMARY = pn.summarize(FRAME, "y", "p", by="g")
SECRET = "made-up-secret"


def options_for(port):
    return {
        "aws_endpoint_url": f"http://127.0.0.1:{port}",
        "aws_access_key_id": "made-up-key",
        "aws_secret_access_key": SECRET,
        "aws_region": "us-east-1",
        "aws_allow_http": "true",
        "max_retries": 0,
    }


def send(options, method, path, data=b"", headers=()):
    headers = {"Content-Type": "text/plain", **dict(headers)}
    request = urllib.request.Request(
        options["aws_endpoint_url"] + path, data, headers, method=method
    )
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


@pytest.fixture(scope="module")
def store():
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    yield options_for(server.get_host_and_port()[1])
    server.stop()


@pytest.fixture
def bucket(store):
    name = uuid.uuid4().hex
    send(store, "PUT", f"/{name}")
    return f"s3://{name}"


@pytest.mark.parametrize("replaced_at", [0, 1, 2])
def test_a_file_that_is_replaced_between_requests_is_read_whole(
    store, bucket, monkeypatch, replaced_at
):
    url, newer = f"{bucket}/day.parquet", pn.summarize(FRAME[:50], "y", "q", "r2", by="h")
    SUMMARY.write_parquet(url, storage_options=store)
    requests = itertools.count()

    def replacing(read):
        def wrapped(source, **options):
            if source == url and next(requests) == replaced_at:
                newer.write_parquet(url, storage_options=store)
            return read(source, **options)

        return wrapped

    for name in ("read_parquet", "read_parquet_metadata"):
        monkeypatch.setattr(pl, name, replacing(getattr(pl, name)))
    assert_frame_equal(pn.read_summary(url, storage_options=store).evaluate(), newer.evaluate())


@pytest.mark.slow
def test_a_file_that_a_writer_keeps_replacing_is_one_or_the_other(store, bucket):
    url, done = f"{bucket}/day.parquet", threading.Event()
    versions = [SUMMARY, pn.summarize(sample(20_000), "y", "q", "r2", by="x")]
    SUMMARY.write_parquet(url, storage_options=store)

    def write():
        for version in itertools.cycle(versions):
            version.write_parquet(url, storage_options=store)
            if done.wait(0.05):
                return

    (writer := threading.Thread(target=write)).start()
    try:
        tables = [pn.read_summary(url, storage_options=store).evaluate(by=[]) for _ in range(25)]
    finally:
        done.set()
        writer.join()
    for table in tables:
        assert_frame_equal(table, versions["r2" in table.columns].evaluate(by=[]))


def test_summaries_are_written_and_read(store, bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for (h,), part in FRAME.group_by("h"):
        summary = pn.summarize(part, "y", "p", by="g")
        summary.write_parquet(f"{bucket}/scores/{h}.parquet", storage_options=store)
    assert list(tmp_path.iterdir()) == []
    for source in (
        f"{bucket}/scores/*.parquet",
        f"{bucket}/scores/",
        [f"{bucket}/scores/", f"{bucket}/scores/1.parquet"],
    ):
        assert_frame_equal(
            pn.read_summary(source, storage_options=store).evaluate(), SUMMARY.evaluate()
        )
    summary.write_parquet(f"{bucket}/scores/copy.parquet", storage_options=store)
    with pytest.raises(ValueError, match=r"copy.parquet hold the same rows"):
        pn.read_summary(f"{bucket}/scores/", storage_options=store)
    with pytest.raises(OSError, match="/none/"):
        pn.read_summary(f"{bucket}/none/*.parquet", storage_options=store)


def test_rows_are_read_here_and_on_dask(store, bucket, client):  # noqa: F811
    for (g,), part in FRAME.group_by("g"):
        part.drop("g").write_parquet(f"{bucket}/rows/g={g}/0.parquet", storage_options=store)
    rows, expected = f"{bucket}/rows/*/*.parquet", SUMMARY.evaluate()
    assert_frame_equal(pn.evaluate(rows, "y", "p", by="g", storage_options=store), expected)
    before = len(client.get_task_stream())
    summary = pn.distributed.summarize(client, rows, "y", "p", by="g", storage_options=store)
    assert_frame_equal(summary.evaluate(), expected)
    assert sum("summarize_file" in task["key"] for task in client.get_task_stream()[before:]) == 3


def failing_write(url, options):
    with pytest.raises(OSError, match=f"cannot write {url}; check the bucket") as failure:
        pn.summarize(FRAME.head(5), "y", "p", by="g").write_parquet(url, storage_options=options)
    assert SECRET not in str(failure.value)


def test_a_missing_bucket(store):
    failing_write("s3://absent/day.parquet", store)
    with pytest.raises(OSError, match=r"cannot read s3://absent/day.parquet"):
        pn.read_summary("s3://absent/day.parquet", storage_options=store)


def test_a_refused_key_and_a_server_that_stops_leave_the_old_object(store, bucket):
    url = f"{bucket}/day.parquet"
    SUMMARY.write_parquet(url, storage_options=store)
    send(store, "POST", "/moto-api/reset-auth", b"0")
    try:
        failing_write(url, store)
    finally:
        send(store, "POST", "/moto-api/reset-auth", b"inf")

    def relay_the_start(listener):
        connection, _ = listener.accept()
        listener.close()
        with (
            connection,
            socket.create_connection(
                ("127.0.0.1", int(store["aws_endpoint_url"].rpartition(":")[2]))
            ) as onward,
        ):
            received = b""
            while len(received.partition(b"\r\n\r\n")[2]) < 100:
                received += connection.recv(64)
            onward.sendall(received)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        relay = threading.Thread(target=relay_the_start, args=(listener,), daemon=True)
        relay.start()
        failing_write(url, options_for(listener.getsockname()[1]))
        relay.join()
    assert_frame_equal(pn.read_summary(url, storage_options=store).evaluate(), SUMMARY.evaluate())


def test_no_url_becomes_a_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in (
        "ftp://127.0.0.1/day.parquet",
        tmp_path.relative_to(tmp_path) / "s3://bucket/day.parquet",
    ):
        with pytest.raises(ValueError, match="URL"):
            SUMMARY.write_parquet(path)
    assert list(tmp_path.iterdir()) == []
    SUMMARY.write_parquet(f"file://{tmp_path}/day.parquet")
    assert pl.read_parquet(tmp_path / "day.parquet").height == 3


def test_a_folder_is_not_written(store, bucket, tmp_path):
    for path in (f"{bucket}/out/", f"{tmp_path}/out/", tmp_path):
        with pytest.raises(ValueError, match="is a folder"):
            SUMMARY.write_parquet(path, storage_options=store)


def chain_of(call):
    with pytest.raises(Exception) as failure:
        call()
    error, texts = failure.value, []
    while error:
        texts.append(f"{error} {error!r} {getattr(error, '__notes__', '')}")
        error = error.__cause__ or error.__context__
    return " ".join(texts)


@pytest.mark.parametrize("name", ["absent", "junk", "lacking"])
def test_no_error_holds_a_signature(store, bucket, client, capsys, name):  # noqa: F811
    path, content = f"/{bucket[5:]}/{name}.parquet", io.BytesIO(b"not Parquet at all")
    if name == "lacking":
        FRAME.drop("p").write_parquet(content := io.BytesIO())
    if name != "absent":
        send(store, "PUT", path, content.getvalue(), {"x-amz-acl": "public-read"})
    url = f"{store['aws_endpoint_url']}{path}?Expires=1&X-Amz-Signature={SECRET}"
    FRAME.write_parquet(whole := f"{bucket}/whole.parquet", storage_options=store)
    for call in (
        lambda: pn.evaluate([whole, url], "y", "p", storage_options=store),
        lambda: pn.read_summary(url),
        lambda: pn.distributed.summarize(client, [whole, url], "y", "p", storage_options=store),
        lambda: SUMMARY.write_parquet(url),
    ):
        assert f"{name}.parquet" in (text := chain_of(call))
        assert SECRET not in text
    assert main(["evaluate", url, "--actual=y", "--pred=p"]) == 2
    assert f"{name}.parquet" in (text := capsys.readouterr().err)
    assert SECRET not in text


def test_a_signature_that_stops_working_during_a_query(store, bucket):
    path = f"/{bucket[5:]}/rows.parquet"
    FRAME.write_parquet(content := io.BytesIO())
    send(store, "PUT", path, content.getvalue(), {"x-amz-acl": "public-read"})
    data = open_data(f"{store['aws_endpoint_url']}{path}?X-Amz-Signature={SECRET}")
    assert pn.evaluate(data, "y", "p")["n"].item() == 300
    send(store, "PUT", path, b"private now")
    assert SECRET not in chain_of(lambda: pn.evaluate(data, "y", "p"))


def test_secrets_leave_a_chain_that_branches_and_circles():
    one, cause, context = OSError("a?sig=1"), OSError("ftp://me:pw@host"), OSError(f"bad {SECRET}")
    one.__cause__, one.__context__, cause.__cause__ = cause, context, one
    strip_secrets(one, [SECRET])
    assert [str(error) for error in (one, cause, context)] == ["a", "ftp://host", "bad ..."]
