"""A file on a web server gives what it gives on disk, however badly the server behaves."""

import base64
import gzip
import io
import json
import pickle
import ssl
import time
import traceback
from email.utils import formatdate
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import test_depth
from samples import POOL, TARGET, snapshot
from servers import SecureSite, Site, write_certificate

import selector
from selector import Corpus, DataError, Selector, UsageError
from selector.corpus.excerpt import draw_sample
from selector.corpus.sampling import ALL, Reservoir
from selector.files.paths import open_file
from selector.files.remote import FIRST_WAIT
from selector.files.urls import without_secrets
from selector.threads import Threads

pytestmark = pytest.mark.slow

FIT = "--method ce-diff --target target.txt --pool"
TEXT = "".join(f"{line}\n" for line in POOL).encode()
SIGNATURE = "?Scope=a%2fb%2F1&Sig=SECRET%2B%7E~+'x[1]%3D"


@pytest.fixture
def site(monkeypatch, folder):
    monkeypatch.setattr("selector.files.remote.FIRST_WAIT", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Site() as site:
        site.files["pool.txt"] = TEXT
        yield site


@pytest.fixture
def waits(site, monkeypatch):
    """The seconds of each wait, which takes no time. They are the usual ones, where `site` alone makes them 0."""
    waits = []
    monkeypatch.setattr("selector.files.remote.FIRST_WAIT", FIRST_WAIT)
    monkeypatch.setattr("time.sleep", waits.append)
    return waits


@pytest.fixture
def secure(site, folder, monkeypatch):
    write_certificate(folder / "certificate.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "certificate.pem"))
    with SecureSite(folder / "certificate.pem") as secure:
        secure.files["pool.txt"] = TEXT
        yield secure


def parquet(columns, rows_per_group):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, row_group_size=rows_per_group, compression="none", write_statistics=False)
    return file.getvalue()


def noise(count, size):
    rng = np.random.default_rng(count)
    return [rng.bytes(size // 2).hex() for _ in range(count)]


def publish(site, name, data):
    site.files[name] = data
    Path(name).write_bytes(data)
    return f"{site.url}/{name}"


@pytest.mark.parametrize("name", ["pool.txt", "pool.txt.gz", "pool.parquet"])
def test_a_server_that_drops_every_connection_and_is_often_busy_gives_the_same_bytes(cli, site, name):
    stored = {"pool.txt": TEXT, "pool.txt.gz": gzip.compress(TEXT), "pool.parquet": parquet({"text": POOL}, 100)}
    url = publish(site, name, stored[name])
    site.limit = lambda n: 1500
    site.fault = lambda n: 503 if n % 5 == 1 else None
    command = f"select -k 50 --dedup --sample-size 200 {FIT}"
    assert cli(command, url).out == cli(command, name).out


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize("has_ranges", [False, True])
def test_a_broken_download_goes_on(site, has_ranges, is_chunked):
    site.has_ranges, site.is_chunked = has_ranges, is_chunked
    site.limit = lambda n: 5000 if n in (2, 3) else None
    assert open_file(f"{site.url}/pool.txt").read() == TEXT


def test_a_download_that_cannot_get_further_is_an_error(site):
    site.has_ranges, site.limit = False, lambda n: 5000
    with pytest.raises(DataError, match="pool.txt .*stops at byte 5,000.*gave up after 10 attempts"):
        open_file(f"{site.url}/pool.txt").read()


@pytest.mark.parametrize(("status", "requests"), [(503, 1001), (429, 1001), (500, 10), (403, 1), (404, 1)])
def test_only_what_may_pass_is_tried_again(site, status, requests):
    site.fault = lambda n: status
    with pytest.raises(DataError, match=f"cannot read {site.url}/pool.txt .*{status}"):
        open_file(f"{site.url}/pool.txt")
    assert len(site.requests) == requests


def test_a_busy_server_is_asked_as_common_crawl_advises(site, waits, caplog):
    """That is up to 1,000 times more, and at most once a second."""
    site.fault = lambda n: 503 if n <= 1000 else None
    assert open_file(f"{site.url}/pool.txt{SIGNATURE}").read() == TEXT
    assert len(waits) == 1000 and min(waits) >= 1
    [warning] = caplog.messages
    assert "503" in warning and "trying again" in warning and "SECRET" not in warning


@pytest.mark.parametrize("failing", [1, 2], ids=["opening", "downloading"])
@pytest.mark.parametrize("status", [429, 502, 503])
@pytest.mark.parametrize("form", ["seconds", "date", "quota"])
def test_the_wait_that_a_server_asks_for_is_kept(site, waits, form, status, failing):
    site.error_headers = {
        "seconds": {"Retry-After": "120"},
        "date": {"retry-after": formatdate(time.time() + 120, usegmt=True)},
        "quota": {"RateLimit": '"resolvers";r=0;t=120'},
    }[form]
    site.fault = lambda n: status if n == failing else None
    assert open_file(f"{site.url}/pool.txt").read() == TEXT
    assert waits == [pytest.approx(120, abs=20 if form == "date" else 0)]


@pytest.mark.parametrize("asked", ["soon", "-5", "0", "", "Wed, 21 Oct 2015 07:28:00 GMT", "1 Jan 99999999999 0:0"])
def test_a_senseless_wait_is_the_usual_one(site, waits, asked):
    site.error_headers, site.fault = {"Retry-After": asked}, lambda n: 429 if n == 1 else None
    assert open_file(f"{site.url}/pool.txt").read() == TEXT
    assert waits == [1]


def test_a_wait_of_a_day_is_an_error_at_once(site, waits):
    site.error_headers, site.fault = {"Retry-After": "86400"}, lambda n: 503
    with pytest.raises(DataError, match="busy for another 86,400 seconds"):
        open_file(f"{site.url}/pool.txt")
    assert (waits, len(site.requests)) == ([], 1)


@pytest.mark.parametrize("has_ranges", [False, True])
@pytest.mark.parametrize("other", [TEXT[::-1], b"short"], ids=["as long", "shorter"])
def test_a_file_that_changes_between_two_connections_is_an_error(site, other, has_ranges):
    site.has_ranges, site.limit = has_ranges, lambda n: 5000
    site.fault = lambda n: site.files.update({"pool.txt": other}) if n == 3 else None
    with pytest.raises(DataError, match="pool.txt changed while it was being read"):
        open_file(f"{site.url}/pool.txt").read()


def test_an_empty_file_is_empty(site):
    assert open_file(publish(site, "empty.txt", b"")).read() == b""


def test_the_proxy_variables_are_obeyed(site, monkeypatch):
    with Site() as proxy:
        proxy.files["pool.txt"] = b"by proxy"
        monkeypatch.delenv("http_proxy", raising=False)
        monkeypatch.delenv("no_proxy")
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", "")
        assert open_file(f"{site.url}/pool.txt{SIGNATURE}").read() == b"by proxy"
        assert {path for path, _ in proxy.requests} == {f"{site.url}/pool.txt{SIGNATURE}"}
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert open_file(f"{site.url}/pool.txt").read() == TEXT


def test_a_password_goes_only_to_its_own_site_and_a_redirect_keeps_its_signature(site):
    with Site() as other:
        other.files["pool.txt"] = TEXT
        site.moved = {"first": "/second", "second": f"{other.url}/pool.txt{SIGNATURE}"}
        assert open_file(site.url.replace("://", "://me:p%40ss@") + "/first").read() == TEXT
    sent = {headers["Authorization"] for _, headers in site.requests}
    assert sent == {"Basic " + base64.b64encode(b"me:p@ss").decode()}
    assert {(path, headers["Authorization"]) for path, headers in other.requests} == {(f"/pool.txt{SIGNATURE}", None)}


def received(site, header):
    return {(path.rpartition("/")[2], headers[header]) for path, headers in site.requests}


@pytest.mark.parametrize("chain", ["", "simplecache::"])
def test_a_password_does_not_follow_a_redirect_from_https_to_http(secure, monkeypatch, chain):
    monkeypatch.setitem(fsspec.config.conf, "https", {"ssl": ssl.create_default_context()})
    secure.moved = {"first": "/second", "second": f"{secure.url}/pool.txt"}
    assert open_file(chain + secure.secure_url.replace("://", "://me:pass@") + "/first").read() == TEXT
    sent = "Basic " + base64.b64encode(b"me:pass").decode()
    assert received(secure, "Authorization") == {
        ("first", sent),
        ("second", sent),
        ("pool.txt", None),
    }


def test_a_password_is_not_given_to_another_origin_that_asks_for_it(secure):
    secure.moved = {"first": f"{secure.url}/pool.txt"}
    secure.error_headers, secure.fault = {"WWW-Authenticate": 'Basic realm="data"'}, lambda n: 401 if n > 1 else None
    with pytest.raises(DataError, match=f"redirects to {secure.url}, which asks for credentials"):
        open_file(secure.secure_url.replace("://", "://me:pass@") + "/first")
    assert ("pool.txt", None) in received(secure, "Authorization") and len(secure.requests) == 2


@pytest.mark.parametrize("other", ["scheme", "port"])
def test_a_cookie_goes_back_only_to_its_origin(secure, site, other):
    start, url, end = (secure, secure.secure_url, secure.url) if other == "scheme" else (site, site.url, secure.url)
    start.moved = {"first": "/second", "second": f"{end}/pool.txt"}
    start.cookies = {"first": {"Set-Cookie": "session=1"}}
    assert open_file(f"{url}/first").read() == TEXT
    sent = received(site, "Cookie") | received(secure, "Cookie")
    assert sent == {("first", None), ("second", "session=1"), ("pool.txt", None)}


def test_a_proxys_password_goes_only_to_the_proxy(site, monkeypatch):
    with Site() as proxy, Site() as first:
        proxy.moved = {"first": "/second", "second": f"{site.url}/pool.txt"}
        monkeypatch.setenv("http_proxy", proxy.url.replace("://", "://me:pass@"))
        monkeypatch.setenv("no_proxy", site.url.removeprefix("http://"))
        assert open_file(f"{first.url}/first").read() == TEXT
    sent = "Basic " + base64.b64encode(b"me:pass").decode()
    assert received(proxy, "Proxy-Authorization") == {("first", sent), ("second", sent)}
    assert received(site, "Proxy-Authorization") == {("pool.txt", None)}


@pytest.mark.parametrize("scheme", ["http", "ftp"])
@pytest.mark.parametrize("password", ["SECRET/SECRET", "SECRET#SECRET", "SECRET?SECRET", "SECRET SECRET"])
def test_a_password_that_breaks_its_url_is_refused_and_not_shown(site, scheme, password):
    with pytest.raises(UsageError, match="its password has") as caught:
        open_file(f"{scheme}://127.0.0.1:{password}@127.0.0.1:{site.server_port}/pool.txt")
    assert "SECRET" not in "".join(traceback.format_exception(caught.value))


def test_a_signed_url_is_sent_untouched_and_written_nowhere(cli, site):
    publish(site, "target.txt", Path("target.txt").read_bytes())
    target, pool = (f"{site.url}/{name}.txt{SIGNATURE}".replace("://", "://me:SECRET@") for name in ("target", "pool"))
    outputs = "-o out/ --summary summary.json --report report.html --work-dir work"
    said = cli(f"select --method ce-diff -k 5 {outputs} --target {target} --pool={pool}").err
    assert {path for path, _ in site.requests} == {f"/target.txt{SIGNATURE}", f"/pool.txt{SIGNATURE}"}
    assert json.loads(Path("out/_manifest.json").read_text())["shards"][0]["source"] == f"{site.url}/pool.txt"
    for wrong in ("--use-scores", "--model"):
        said += cli(f"select -k 5 --pool pool.txt {wrong} {pool}", status=1).err
    for wrong in ("-o", "--work-dir", "--tokenizer", "--seed"):
        said += cli(f"select -k 5 {FIT} pool.txt {wrong} {pool}", status=2).err
    assert "SECRET" not in said
    assert [path for path, data in snapshot().items() if b"SECRET" in data or "SECRET" in str(path)] == []


@pytest.mark.parametrize("given", ["pool", "corpus", "pair", "chain"])
def test_a_pickled_selector_has_no_secret_of_its_pool(site, given):
    url = f"{site.url}/pool.txt?sig=SECRET"
    pool = {"pool": url, "corpus": Corpus(url), "pair": "pool.txt", "chain": f"simplecache::{url}"}[given]
    pairs = {"pool_pair": url} if given == "pair" else {}
    fitted = Selector("ce-diff").fit(TARGET, pool, target_pair=TARGET if pairs else None, **pairs)
    pickled = pickle.dumps(fitted)
    assert b"SECRET" not in pickled
    assert pickle.loads(pickled).score(pool, **pairs).tolist() == fitted.score(pool, **pairs).tolist()


@pytest.mark.parametrize("option", ["tokenizer", "target_lm", "pool_lm", "encoder", "word_vectors", "count_with"])
def test_an_option_that_must_be_local_refuses_a_url_and_does_not_show_it(site, option):
    with pytest.raises(UsageError, match="cannot be a URL") as caught:
        selector.select(target="target.txt", pool="pool.txt", k=5, output="out.txt", **{option: site.url + SIGNATURE})
    assert "SECRET" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("HTTPS://u:p@ss@host/a?sig=1#x and more", "HTTPS://host/a and more"),
        ("'https://host/a?sig=1'", "'https://host/a'"),
        ("https://host?to=a@b&sig=1", "https://host"),
        ("az://box/a.txt?sv=1&sig=2", "az://box/a.txt"),
        ("zip://a::sftp://u:p@host/a.zip", "zip://a::sftp://host/a.zip"),
        ("https://host/a?disposition=inline; name=a b&sig=1 and more", "https://host/a and more"),
        ("az://box/part-?.txt?sv=1&sig=2", "az://box/part-?.txt"),
        ("https://host:8080/a@2x.txt", "https://host:8080/a@2x.txt"),
        ("s3://bucket/part-?.txt", "s3://bucket/part-?.txt"),
        ("hf://datasets/org/set@v2/a", "hf://datasets/org/set@v2/a"),
    ],
)
def test_what_is_shown_of_a_url(text, shown):
    assert without_secrets(text) == shown


def test_a_model_and_saved_scores_may_be_urls(cli, site):
    cli(f"fit {FIT} pool.txt -o model")
    wanted = cli("select --model model --pool pool.txt -k 20").out
    for name in ("scores.npy", "scores.txt"):
        cli(f"score --model model --pool pool.txt -o {name}")
    for option, name in (("--model", "model"), ("--use-scores", "scores.npy"), ("--use-scores", "scores.txt")):
        url = publish(site, name, Path(name).read_bytes())
        for given in (url + SIGNATURE, f"file://{Path(name).absolute()}"):
            assert cli(f"select {option} {given} --pool pool.txt -k 20").out == wanted


def sample(paths, records):
    drawn = draw_sample(Corpus(paths), Reservoir(3, records, ALL), "sampling", Threads(2))
    return drawn.population, drawn.sides()[0].texts()


def test_sampling_parquet_reads_only_the_groups_that_it_needs_and_draws_what_the_disk_gives(site):
    names = ["a.parquet", "b.parquet", "c.parquet"]
    urls = [publish(site, name, parquet({"text": noise(n, 2000)}, 20)) for name, n in zip(names, (900, 0, 1100))]
    assert sample(urls, 8) == sample(names, 8)
    assert site.sent < 0.2 * sum(map(len, site.files.values()))
    assert sample(urls, 1500) == sample(names, 1500)
    site.has_ranges = False
    assert sample(urls, 8) == sample(names, 8)


@pytest.mark.parametrize("name", ["huge.parquet", "huge.txt"])
def test_a_huge_pool_is_sampled_through_the_same_windows_as_on_disk(site, monkeypatch, name):
    monkeypatch.setattr("selector.corpus.excerpt.WHOLE_PASS_BYTES", 1000)
    monkeypatch.setattr("selector.files.sources.WINDOWS", 4)
    monkeypatch.setattr("selector.corpus.excerpt.WINDOWS_BYTES", 64_000)
    monkeypatch.setattr("selector.corpus.excerpt.OVERSAMPLING", 0)
    texts = noise(2000, 2000)
    url = publish(site, name, "\n".join(texts).encode() if name == "huge.txt" else parquet({"text": texts}, 20))
    assert sample(url, 10) == sample(name, 10)
    assert name == "huge.txt" or site.sent < 0.15 * len(site.files[name])


def test_sorted_shards_are_read_as_deep_as_on_disk(site, monkeypatch):
    test_depth.make_huge(monkeypatch)
    names, expected = test_depth.shards("both")
    texts = test_depth.sample([publish(site, name, Path(name).read_bytes()) for name in names])
    assert texts == test_depth.sample(names) and test_depth.shares(texts) == pytest.approx(expected, abs=0.025)


def test_scoring_parquet_reads_only_the_columns_that_it_needs(cli, site):
    url = publish(site, "wide.parquet", parquet({"html": noise(500, 8000), "text": POOL}, 50))
    assert cli(f"score {FIT}", url).out == cli(f"score {FIT} pool.txt").out
    assert site.sent < 0.15 * len(site.files["wide.parquet"])


def test_a_failure_under_the_parquet_reader_is_not_called_corruption(site):
    url = publish(site, "pool.parquet", parquet({"text": POOL}, 100))
    site.fault = lambda n: 403 if n > 3 else None
    with pytest.raises(DataError, match="^cannot read .*403"):
        list(Corpus(url).batches(None))
