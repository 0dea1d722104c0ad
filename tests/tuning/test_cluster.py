"""A real Dask scheduler and real workers on 127.0.0.1, with TLS. Nothing can connect to the workers."""

import datetime
import json
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import loopscope as ls
from helpers import matmul
from loopscope.tuning.cluster import connect
from loopscope.tuning.tuner import Tuner
from loopscope_explorer import command, explore
from loopscope_explorer.state.actions import perform

pytestmark = pytest.mark.xdist_group("cluster")
ONE = ls.target("cpu", threads=1)


def certificate(folder):
    key, name = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")]),
    )
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    signed = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(signed.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return [
        "--tls-ca-file",
        str(folder / "cert.pem"),
        "--tls-cert",
        str(folder / "cert.pem"),
        "--tls-key",
        str(folder / "key.pem"),
    ]


@contextmanager
def dead_end():
    """An address of our own that refuses every connection."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


class Farm(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.tls, self.workers = folder, certificate(folder), {}
        with dead_end() as free:
            self.address = f"tls://{free}"
        self.scheduler = self.start(
            "scheduler", "--protocol", "tls", "--host", "127.0.0.1", "--port", free.split(":")[1]
        )
        files = dict(zip(("tls_ca_file", "tls_client_cert", "tls_client_key"), self.tls[1::2], strict=True))
        for attempt in reversed(range(12)):
            try:
                self.client = self.enter_context(connect(self.address, **files))
                break
            except ls.BuildError:
                assert attempt

    def start(self, role, *options):
        quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        log = self.enter_context(open(self.folder / "log", "ab"))  # noqa: SIM115
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", role, *options, *self.tls, *quiet], stderr=log, cwd=self.folder
        )
        self.callback(lambda: (process.kill(), process.wait()))
        return process

    def add_workers(self, count):
        for _ in range(count):
            with dead_end() as listening:
                contact = f"tls://{self.enter_context(dead_end())}"
            places = ["--listen-address", f"tls://{listening}", "--contact-address", contact]
            self.workers[contact] = self.start("worker", self.address, "--no-nanny", "--nthreads", "1", *places)
        self.client.wait_for_workers(count, timeout=120)


@pytest.fixture
def farm(tmp_path):
    with Farm(tmp_path) as running:
        yield running


def test_a_search_survives_a_killed_worker_with_every_record_intact(farm, tmp_path, capsys):
    farm.add_workers(2)
    path, enough, seen = tmp_path / "r.jsonl", threading.Event(), []
    victim = farm.workers[next(iter(farm.client.nthreads()))]  # the one that does the work

    def on_trial():
        seen.append(victim.poll())
        if len(seen) == 4:
            victim.kill()
        if sum(code is not None for code in seen) >= 8:
            enough.set()

    result = Tuner(matmul(48, 48, 48), ONE, executor=farm.client, records=path, cancel=enough, on_trial=on_trial).run(
        600
    )
    statuses = result.trials["status"].tolist()
    assert statuses.count("lost") <= 1 and statuses.count("ok") + statuses.count("lost") == len(statuses) >= 12
    assert [json.loads(line)["status"] for line in path.read_text().splitlines()] == statuses
    assert result.best.measure(ONE, repeats=1).correct

    # The shell goes on from those records, on the worker that is left, and finishes.
    ls.Schedule(matmul(48, 48, 48)).save(tmp_path / "c.json")
    options = ["--scheduler", farm.address, *farm.tls, "--records", str(path), "--threads", "1", "--seconds", "6"]
    assert command.main(["tune", str(tmp_path / "c.json"), *options]) == 0
    assert "on remote " in capsys.readouterr().out
    records = [json.loads(line) for line in path.read_text().splitlines()]
    assert records[-1]["winner"] and [each["status"] for each in records[: len(statuses)]] == statuses
    # The worker's device is this machine's, so its records apply here.
    assert (
        json.loads(json.dumps([s.to_dict() for s in ls.auto_schedule(matmul(48, 48, 48), ONE, records=path).steps]))
        == records[-1]["steps"]
    )


def test_the_explorer_measures_on_a_remote_device_and_says_when_it_is_gone(farm):
    with pytest.raises(ls.BuildError, match="none of the cluster's 0 workers"):
        ls.tune(matmul(8, 8, 8), executor=farm.client)
    farm.add_workers(1)
    with pytest.raises(ls.BuildError, match=r"has a cpu device called Z80; they have .*\n.*dask worker"):
        ls.tune(matmul(8, 8, 8), executor=farm.client, device="Z80")
    ex = explore(matmul(16, 16, 16), ONE, executor=farm.client)
    try:
        assert ex.wait(120)
        choices = {each["label"]: each for each in ex._page.toolbar["targets"]}
        assert choices[f"remote {ONE.device}"]["current"]
        perform(ex._bench, "use_target", **choices["cpu, 1 thread"]["choice"])
        assert ex.wait(120)
        assert (
            ex.timings["correct"].all()
            and ex.timings["device"].tolist() == [f"remote {ONE.device}"] * 2 + [ONE.device] * 2
        )
        farm.scheduler.kill()
        perform(ex._bench, "use_target", **choices[f"remote {ONE.device}"]["choice"])
        perform(ex._bench, "measure")
        assert ex.wait(60) and "scheduler does not answer" in ex._page.toolbar["timing"]["detail"]
    finally:
        ex.close()
    with pytest.raises(ls.BuildError, match="scheduler does not answer"):
        ls.tune(matmul(8, 8, 8), executor=farm.client)


def test_no_scheduler_is_an_error():
    with dead_end() as address, pytest.raises(ls.BuildError, match="no scheduler answers"):
        ls.tune(matmul(8, 8, 8), executor=f"tcp://{address}")
