"""Builds libgoccl into the package."""

import os
import shutil
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

SOURCE = Path(__file__).resolve().parent.parent / "c"


class BuildLibrary(build_ext):  # type: ignore[misc, unused-ignore]
    """The library is loaded by ctypes, so its name has no Python version."""

    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"

    def build_extension(self, ext: Extension) -> None:
        go = shutil.which("go")
        if go is None:
            raise CompileError("building goccl needs Go on PATH, and a C compiler; a wheel needs neither")
        if not (SOURCE / "goccl.h").exists():
            raise CompileError(f"{SOURCE} is missing: build in a whole clone of goccl, with `pip install` or `pip wheel`")
        library = Path(self.get_ext_fullpath(ext.name)).resolve()
        # -w leaves out the debugging information, but keeps the symbols by which a tracer finds the probes.
        command = [go, "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-w", "-o", str(library)]
        if subprocess.run(command, cwd=SOURCE, env={**os.environ, "CGO_ENABLED": "1"}).returncode != 0:
            raise CompileError("go build failed")
        library.with_suffix(".h").unlink(missing_ok=True)


class AnyPythonWheel(bdist_wheel):  # type: ignore[misc, unused-ignore]
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[Extension("goccl._libgoccl", sources=[])],
    cmdclass={"build_ext": BuildLibrary, "bdist_wheel": AnyPythonWheel},
)
