import subprocess
import sys

BUSY_SERVER = """
import os, threading
from provider.cli.serve import StopSignals

def start_threads():
    while True:
        threading.Thread(target=int).start()

signals = StopSignals()
threading.Thread(target=start_threads, daemon=True).start()
threading.Timer(0.02, print, kwargs={"flush": True}).start()
signals.wait_for_first()
os._exit(signals.second.is_set())
"""


def test_sigterm_is_not_lost_while_threads_are_being_started():
    for _ in range(15):
        with subprocess.Popen([sys.executable, "-c", BUSY_SERVER], stdout=subprocess.PIPE) as child:
            try:
                child.stdout.readline()
                child.terminate()
                assert child.wait(30) == 0
            finally:
                child.kill()
