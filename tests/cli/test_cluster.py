"""`netloupe segment --scheduler`, on a real cluster of processes on the loopback address."""

import ctypes
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nibabel
import numpy as np
import psutil
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from naive_scans import banded, write_banding_model, write_volume

from netloupe.cli import main
from netloupe.engine.pipeline.options import pipeline_for
from netloupe.io import load, save
from netloupe.io.segmenting.cluster import ModelFiles, segment_case
from netloupe.io.segmenting.predictor import Predictor

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
not_in_wine = pytest.mark.skipif(
    os.name == "nt" and hasattr(ctypes.windll.ntdll, "wine_get_version"),
    reason="Dask waits for the coarse ticks of Windows' clock, which Wine's lacks",
)


def segment(*words):
    return CliRunner().invoke(main, ["segment", "net.onnx", "scans", "--out", "out", *words], catch_exceptions=False)


@pytest.fixture(autouse=True)
def scans(here):
    write_banding_model(Path("net.onnx"))
    return {name: write_volume(f"scans/{name}.nii.gz", seed=seed) for seed, name in enumerate("abcd")}


@not_in_wine
def test_the_cases_of_a_killed_worker_go_to_another(here, scans):
    Path("scans/bad.nii").write_text("no scan")
    victim = here / "victim"

    def hang_once():
        """The first worker to begin on a scan leaves its process id, and waits to be killed."""
        usual = Predictor.labels

        def labels(*arguments, **options):
            try:
                victim.mkdir()
            except FileExistsError:
                return usual(*arguments, **options)
            (victim / str(os.getpid())).touch()
            return time.sleep(60)

        Predictor.labels = labels

    def kill(workers):
        for _ in range(1200):
            for pid in {int(each.name) for each in victim.glob("*")} & set(workers):
                return psutil.Process(pid).kill() or pid
            time.sleep(0.05)
        return None

    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster, Client(cluster) as client:
        client.run(hang_once)
        with ThreadPoolExecutor(1) as killer:
            killed = killer.submit(kill, client.run(os.getpid).values())
            result = segment("--scheduler", cluster.scheduler_address)
    assert killed.result() and result.exit_code == 2 and "bad failed" in result.output, result.output
    for name, array in scans.items():
        assert np.array_equal(nibabel.load(f"out/{name}.nii.gz").dataobj, banded(array))
    assert "4 skipped" in segment().output


@not_in_wine
def test_a_scheduler_that_does_not_answer(monkeypatch):
    monkeypatch.setattr("netloupe.io.segmenting.cluster.CONNECTING", 0.1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = segment("--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert result.exit_code == 2 and "No Dask scheduler answers" in result.output


def test_a_worker_refuses_another_model():
    files = ModelFiles.of(model := load("net.onnx"), Predictor(model, pipeline_for(model, {})))
    model.edit("b", 1)
    save(model, "net.onnx")
    assert "another model" in segment_case(files, None).problem
