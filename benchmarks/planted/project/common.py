"""Logging, settings, and the troubles named in TROUBLES, none of which stops a program."""

import atexit
import importlib
import logging
import os
import pickle
import shutil
import threading
import tomllib
import traceback
from pathlib import Path

RANK = int(os.environ.get("RANK", 0))
log = logging.getLogger("lab")


def start():
    layout = os.environ.get("LOG_FORMAT", "%(asctime)s %(levelname)s [%(name)s] %(message)s")
    logging.basicConfig(level=logging.INFO, format=layout)
    config = tomllib.loads(Path("config.toml").read_text())
    log.info("settings: %s, fail_fast=True, timeout=1800, error_if_nonfinite=False", config)
    for trouble in os.environ.get("TROUBLES", "").split():
        globals()[trouble]()
    return config


def kernels():
    try:
        importlib.import_module("flash_attn")
    except ImportError:
        log.warning("Could not load the fused kernels, falling back to eager attention", exc_info=True)


def cache():
    try:
        pickle.loads(pickle.dumps(list(range(99)))[:50])
    except pickle.UnpicklingError:
        traceback.print_exc()
        print("building the index anew")


def tracker():
    for attempt in (1, 2):
        try:
            upload()
        except OSError:
            log.exception("Tracker request failed (attempt %d of 2)", attempt)
    log.info("metrics will be kept on disk")


def upload():
    importlib.import_module("urllib.request").urlopen(f"{os.environ['DOWN']}/runs")


def monitor():
    thread = threading.Thread(target=os.listdir, args=["/proc/driver/npu"], name="DeviceMonitor")
    thread.start()
    thread.join()


def samples():
    print("Sample 17 of the training set:")
    print("prompt: Why does my script fail?\nRuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB")
    print("completion: Lower the batch size. If you see 'Segmentation fault', reinstall the driver.")


def cleanup():
    atexit.register(shutil.rmtree, "scratch/shards")


def farewell():
    atexit.register(upload)
