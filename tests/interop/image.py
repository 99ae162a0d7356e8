"""Carries out the Dockerfile without a container engine.

Each stage is a scratch folder, with this Python in place of the base image's. The commands are the
Dockerfile's own, but for their absolute paths. USER and --chown are read and not applied, and apt-get only
writes down its arguments.
"""

import json
import re
import shlex
import shutil
import string
import sys
from pathlib import Path

from tests.support.paths import ROOT
from tests.support.programs import run
from tests.support.service import environment

IN_THE_IMAGE = re.compile(r"/(opt|build|data|var)\b")


def build_image(scratch, **build_arguments):
    """Returns the last stage."""
    run(sys.executable, "-m", "venv", scratch / "base")
    (scratch / "base/bin/apt-get").write_text('#!/bin/sh\necho "$@" >> apt-get.log\n')
    (scratch / "base/bin/apt-get").chmod(0o755)
    root, stages, stage = scratch / "root", {}, None
    text = re.sub(r"(?m)^#.*\n", "", (ROOT / "Dockerfile").read_text()).replace("\\\n", "")
    for line in filter(None, text.splitlines()):
        instruction, arguments = line.split(" ", 1)
        if instruction == "FROM":
            # Every stage is built at one path, since installed scripts name their interpreter by it.
            if stage:
                stages[stage.name] = root.rename(scratch / f"stage-{stage.name}")
            stage = Stage(arguments.partition(" AS ")[2], root, scratch / "base/bin", stages)
        elif instruction == "ARG" and (name := arguments.partition("=")[0]) in build_arguments:
            stage.env[name] = build_arguments[name]
        else:
            stage.apply(instruction, arguments)
    return stage


class Stage:
    def __init__(self, name, root, python_folder, earlier_stages):
        self.name, self.root, self._earlier = name, root, earlier_stages
        self.env = {"PATH": f"{python_folder}:/usr/bin:/bin"}
        self.declared = {}
        """Instructions that only describe the container, such as USER and CMD."""
        self.workdir = root
        root.mkdir()

    def apply(self, instruction, arguments):
        match instruction:
            case "ENV" | "ARG":
                for name, _, value in (pair.partition("=") for pair in shlex.split(arguments)):
                    self.env[name] = string.Template(self._rooted(value)).substitute(self.env)
            case "WORKDIR":
                self.workdir = Path(self._rooted(arguments))
                self.workdir.mkdir(parents=True)
            case "COPY":
                self._copy(arguments.split())
            case "RUN":
                run("sh", "-c", self._rooted(arguments), cwd=self.workdir, env=environment(**self.env))
            case "ENTRYPOINT" | "CMD" | "HEALTHCHECK":
                self.declared[instruction] = json.loads(arguments[arguments.index("[") :])
            case "USER" | "EXPOSE" | "VOLUME":
                self.declared[instruction] = arguments
            case _:
                raise NotImplementedError(f"teach {__file__} the instruction {instruction}")

    def _rooted(self, text):
        return IN_THE_IMAGE.sub(lambda match: f"{self.root}{match[0]}", text)

    def _copy(self, words):
        flags = dict(word.split("=") for word in words if word.startswith("--"))
        *names, target = words[len(flags) :]
        target = self.workdir / self._rooted(target)
        for name in names:
            if "--from" in flags:
                source = self._earlier[flags["--from"]] / name.lstrip("/")
            else:
                assert f"!{name}" in (ROOT / ".dockerignore").read_text().splitlines(), f".dockerignore hides {name}"
                source = ROOT / name
            if source.is_dir():
                ignore = None if "--from" in flags else shutil.ignore_patterns("__pycache__")
                shutil.copytree(source, target, symlinks=True, ignore=ignore)
            else:
                shutil.copy(source, target)
