"""Functions for worker processes to run. A worker imports this module, so it imports nothing heavy."""

import os
import sys
import time
import weakref
from collections import deque
from pathlib import Path


class Picky(Exception):
    def __init__(self, index, *, problem):
        super().__init__(f"edit {index}: {problem}")
        self.index = index


def pid(_text=""):
    return os.getpid()


def surroundings():
    print("noise")
    return set(sys.modules), dict(os.environ), os.nice(0)


def refuse():
    raise Picky(3, problem="no such block")


def crash():
    os._exit(7)


def spin(pid_file):
    Path(pid_file + ".new").write_text(str(os.getpid()))
    Path(pid_file + ".new").rename(pid_file)
    while True:
        time.sleep(0.01)


def one_endless_operation():
    return 9**9**9


class Tree:
    def __init__(self):
        self.nodes = [[self] for _ in range(2000)]


def most_trees_in_memory(made, kept):
    cache, in_memory, most = deque(maxlen=kept), weakref.WeakSet(), 0
    for _ in range(made):
        cache.append(Tree())
        in_memory.add(cache[-1])
        most = max(most, len(in_memory))
    return most


def allocate(size):
    return len(bytearray(size))


KEPT = []


def keep(size):
    """Allocate memory that stays after the job, as a cached text does."""
    KEPT.append(bytearray(size))
    return os.getpid()


LEFT = weakref.WeakSet()


def leave_garbage(trees):
    """Make trees that only a garbage collection frees, and return how many such trees are in memory."""
    LEFT.update(Tree() for _ in range(trees))
    return len(LEFT)
