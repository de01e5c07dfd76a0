"""Fits of two ranks that others start: torchrun, and a shell on each of two machines. PLUMB_TRAIN names the program."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from test_interop import write_data

FIT = "fit --data data --task detect --size 64 --batch 4 --epochs 1 --trainer.threads 1 --device cpu"
TORCH = Path(os.environ.get("LIBTORCH", ".libtorch")).resolve()


class Launchers(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        write_data(self.folder / "data")

    def start(self, launcher: list[str], flags: str, **variables: str) -> subprocess.Popen[str]:
        command = [*launcher, os.environ["PLUMB_TRAIN"], *FIT.split(), *flags.split()]
        environment = os.environ | variables | {"OMP_NUM_THREADS": "1"}
        process = subprocess.Popen(
            command, cwd=self.folder, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self.addCleanup(process.kill)
        return process

    def assert_equals_a_local_job(self, *processes: subprocess.Popen[str]) -> None:
        for process in [*processes, self.start([], "--device cpu,cpu --out local")]:
            output, _ = process.communicate(timeout=300)
            self.assertEqual(process.returncode, 0, output)
        launched, local = (json.loads((self.folder / run / "summary.json").read_text()) for run in ["run", "local"])
        self.assertEqual((launched["world_size"], launched["state_sha256"]), (2, local["state_sha256"]))

    def test_torchrun(self) -> None:
        if not list(TORCH.glob(f"_C.{sys.implementation.cache_tag}-*.so")):
            self.skipTest("this libtorch has no PyTorch for this Python")
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        path = f"{os.environ['PYTHONPATH']}:{TORCH.parent}"
        self.assert_equals_a_local_job(
            self.start([*torchrun, "--nproc-per-node=2", "--no-python"], "--out run", PYTHONPATH=path)
        )

    def test_two_network_namespaces(self) -> None:
        names = [f"plumbline-{os.getpid()}-{rank}" for rank in range(2)]
        for name in names:
            if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", name], capture_output=True).returncode:
                self.skipTest("network namespaces need root and iproute2")
            self.addCleanup(subprocess.run, ["ip", "netns", "delete", name])
        lines = [f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}"]
        for host, name in enumerate(names, 1):
            lines += [f"-n {name} address add 192.0.2.{host}/24 dev wire"]
            lines += [f"-n {name} link set {link} up" for link in ["lo", "wire"]]
        for line in lines:
            subprocess.run(["ip", *line.split()], check=True)
        job = {"WORLD_SIZE": "2", "MASTER_ADDR": "192.0.2.1"}
        ranks = [
            self.start(["ip", "netns", "exec", name], "--out run", RANK=str(rank), **job)
            for rank, name in enumerate(names)
        ]
        self.assert_equals_a_local_job(*ranks)
