"""A stage on another host, and that nothing imports Ray unasked."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from live import Run
from rtsp import free_port
from staged import SAMPLE

from streamrect.publishing.keys import create_keys

COMMAND = sys.executable, "-m", "streamrect"
REMOTE = "remote = {{address = 'tcp://{}', key = '{}.key_secret', server_key = 'worker.key', {}}}"
SHORT = SAMPLE, "--duration=1.5", "--without=annotate"


def config(
    address, key="client", more="pixels = 'png'", stages=("landmark", "smooth", "frontalize")
):
    return "\n".join(f"[{stage}]\n{REMOTE.format(address, key, more)}" for stage in stages)


@pytest.fixture
def keyed(tmp_path):
    create_keys(*(tmp_path / name for name in ("worker", "client", "stranger")))
    return tmp_path


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with Run(tmp_path_factory.mktemp("local"), *SHORT) as run:
        assert run.wait() == 0
    return run


def test_across_two_network_namespaces_and_a_cut_link(keyed, local):
    namespace = ["unshare", "--net", "--map-root-user"]
    if not shutil.which("ip") or subprocess.call([*namespace, "true"]):
        pytest.skip("needs unshare, ip and the right to make a network namespace")
    (keyed / "split.toml").write_text(config("10.9.0.2:5590", more="pixels = 'raw'"))
    script = """
        unshare --net "$0" -m streamrect worker tcp://0.0.0.0:5590 \\
            --key worker.key_secret --clients client.key &
        far=$!; trap "kill $far" EXIT
        while [ /proc/$far/ns/net -ef /proc/$$/ns/net ]; do sleep 0.02; done
        ip link add near type veth peer name far netns $far
        ip addr add 10.9.0.1/24 dev near; ip link set near up
        nsenter -t $far -n sh -c 'ip addr add 10.9.0.2/24 dev far; ip link set far up'
        "$0" -m streamrect run "$@" --config split.toml --out out & run=$!
        until [ -s out/faces.jsonl ]; do kill -0 $run; sleep 0.02; done
        ip link set near down; wc -l < out/faces.jsonl; sleep 7; ip link set near up
        wait $run
    """
    command = [*namespace, "sh", "-ec", script, sys.executable, *SHORT]
    done = subprocess.run(command, cwd=keyed, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout.split()[0]) < 45
    assert "waiting for the worker at tcp://10.9.0.2:5590" in done.stderr
    assert (keyed / "out/faces.jsonl").read_bytes() == (local.out / "faces.jsonl").read_bytes()


def test_encodings_and_keys(keyed, local):
    address = f"127.0.0.1:{free_port()}"
    command = [
        *COMMAND,
        "worker",
        f"tcp://{address}",
        "--key=worker.key_secret",
        "--clients=client.key",
    ]
    results = {}
    with subprocess.Popen(command, cwd=keyed) as worker:
        for name, key, more in [
            ("png", "client", "pixels = 'png'"),
            ("jpeg", "client", "pixels = 'jpeg'"),
            ("stranger", "stranger", "timeout_s = 1"),
        ]:
            (keyed / "split.toml").write_text(config(address, key, more, ["estimate"]))
            with Run(keyed, *SHORT, "--config=split.toml", "--overwrite") as run:
                results[name] = run.wait(), run.lines(), run.said
        worker.terminate()
    assert results["png"][:2] == (0, local.lines())
    # A steady light is held for a moment, so single frames can differ by more than JPEG's loss.
    lossy, usual = (
        np.array([line["faces"][0]["light"]["azimuth_deg"] for line in lines])
        for lines in (results["jpeg"][1], local.lines())
    )
    assert abs(lossy - usual).mean() < 1
    assert (results["stranger"][:2], "lists this key" in results["stranger"][2]) == ((1, []), True)


def test_a_run_imports_no_ray(tmp_path):
    script = "import sys, streamrect.cli, streamrect.pipeline, streamrect.cluster.split\n"
    script += f"streamrect.Pipeline().set('source', duration_s=0.1).run({str(SAMPLE)!r})\n"
    script += "import json; print(json.dumps(list(sys.modules)))"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    assert {"ray", "s3fs"}.isdisjoint(json.loads(done.stdout))
