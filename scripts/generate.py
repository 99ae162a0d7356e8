"""Generate src/workflow_copilot/v1 from protos/. With --check, only say whether it is current."""

import filecmp
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = Path("workflow_copilot/v1")


def generate(into: Path) -> Path:
    protos = sorted(str(PACKAGE / path.name) for path in (ROOT / "protos" / PACKAGE).glob("*.proto"))
    (into / PACKAGE).mkdir(parents=True)
    (into / PACKAGE / "__init__.py").write_text('"""Generated from protos/ by `make generate`."""\n')
    plugins_first = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(
        [
            *(sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'protos'}"),
            *(f"--python_out={into}", f"--grpc_python_out={into}"),
            *(f"--mypy_out=quiet:{into}", f"--mypy_grpc_out=quiet:{into}"),
            # Generated Python drops comments. Reflection serves this copy, which keeps them.
            *(f"--descriptor_set_out={into / PACKAGE / 'descriptors.binpb'}", "--include_source_info"),
            *protos,
        ],
        check=True,
        env={**os.environ, "PATH": plugins_first},
    )
    for stub in (into / PACKAGE).glob("*_pb2_grpc.py"):
        if "class " not in stub.read_text():  # Its proto declares no service.
            stub.unlink()
            stub.with_suffix(".pyi").unlink()
    return into / PACKAGE


def main() -> None:
    committed = ROOT / "src" / PACKAGE
    committed.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        fresh = generate(Path(scratch))
        names = {path.name for folder in (fresh, committed) for path in folder.iterdir() if path.is_file()}
        _, different, one_sided = filecmp.cmpfiles(fresh, committed, sorted(names), shallow=False)
        stale = different + one_sided
        if stale and "--check" in sys.argv:
            sys.exit(f"Generated code is stale; run `make generate`: {', '.join(stale)}")
        for name in stale:
            if (fresh / name).exists():
                shutil.copy(fresh / name, committed / name)
            else:
                (committed / name).unlink()


if __name__ == "__main__":
    main()
