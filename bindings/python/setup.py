"""Builds libgoccl into the package, and the extension that calls it."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

SOURCE = Path(__file__).resolve().parent.parent / "c"
LIBRARY = Extension("goccl._libgoccl", sources=[])
NATIVE = Extension(
    "goccl._native",
    sources=sorted(str(path) for path in Path("native").glob("*.c")),
    depends=[str(path) for folder in (Path("native"), SOURCE) for path in folder.glob("*.h")],
    extra_compile_args=["-fvisibility=hidden", "-g0"],
    libraries=["dl"],
    py_limited_api=True,
)


class Build(build_ext):  # type: ignore[misc, unused-ignore]
    def get_ext_filename(self, fullname: str) -> str:
        """The library is loaded by ctypes, so its name has no ABI."""
        if fullname.endswith("_libgoccl"):
            return os.path.join(*fullname.split(".")) + ".so"
        return str(super().get_ext_filename(fullname))

    def build_extension(self, ext: Extension) -> None:
        if ext is LIBRARY:
            self._build_library(ext)
        elif not Path(sysconfig.get_path("include"), "Python.h").exists():
            raise CompileError("building goccl needs Python's headers, such as Debian's python3-dev; a wheel does not")
        else:
            # conda's Python would have the extension search its own folder for libraries, wherever the wheel is installed.
            self.compiler.linker_so = [word for word in self.compiler.linker_so if not word.startswith("-Wl,-rpath,")]
            super().build_extension(ext)

    def _build_library(self, ext: Extension) -> None:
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


setup(ext_modules=[LIBRARY, NATIVE], cmdclass={"build_ext": Build}, options={"bdist_wheel": {"py_limited_api": "cp310"}})
