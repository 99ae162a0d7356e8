"""Functions for worker processes to run. A worker imports this module, so it imports nothing heavy."""

import os
import sys
import time
from pathlib import Path


class Picky(Exception):
    def __init__(self, index, *, problem):
        super().__init__(f"edit {index}: {problem}")
        self.index = index


def pid(_text=""):
    return os.getpid()


def surroundings(_text):
    print("noise")
    return set(sys.modules), dict(os.environ), os.nice(0)


def refuse(_text):
    raise Picky(3, problem="no such block")


def crash(_text):
    os._exit(7)


def spin(_text, pid_file):
    Path(pid_file + ".new").write_text(str(os.getpid()))
    Path(pid_file + ".new").rename(pid_file)
    while True:
        time.sleep(0.01)


def one_endless_operation():
    return 9**9**9


def allocate(size):
    return len(bytearray(size))
