#!/usr/bin/env python3
"""Compile the kernels to the PTX that is checked in, or with --check, fail if that is stale.

Each folder here that has a module.cu is one module, which the driver loads apart from the others.
One pinned compiler builds them: NVRTC 12.0, whose PTX every CUDA 12 driver loads. It needs no GPU, and
is installed under target/ on first use.
"""

import argparse
import ctypes
import itertools
import subprocess
import sys
from pathlib import Path

KERNELS = Path(__file__).resolve().parent
COMPILER_VERSION = "12.0.140"
ARCHITECTURES = (75, 90)


def load_compiler() -> ctypes.CDLL:
    folder = KERNELS.parent / "target" / f"nvrtc-{COMPILER_VERSION}"
    if not folder.exists():
        package = f"nvidia-cuda-nvrtc-cu12=={COMPILER_VERSION}"
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, package], check=True)
    libraries = folder / "nvidia" / "cuda_nvrtc" / "lib"
    ctypes.CDLL(str(libraries / "libnvrtc-builtins.so.12.0"))
    return ctypes.CDLL(str(libraries / "libnvrtc.so.12"))


def text_of(compiler: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> str:
    size = ctypes.c_size_t()
    compiler[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    compiler[f"nvrtcGet{what}"](program, text)
    return text.value.decode()


def compile_for(compiler: ctypes.CDLL, source: Path, architecture: int) -> str:
    program = ctypes.c_void_p()
    compiler.nvrtcCreateProgram(ctypes.byref(program), source.read_bytes(), source.name.encode(), 0, None, None)
    # Without --fmad=false the compiler fuses steps of its own choosing, and the bytes differ from the CPU's.
    options = [f"--gpu-architecture=compute_{architecture}", "--std=c++17", "--fmad=false"]
    options += [f"--include-path={folder}" for folder in (source.parent, KERNELS)]
    argv = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    status = compiler.nvrtcCompileProgram(program, len(options), argv)
    log = text_of(compiler, program, "ProgramLog")
    if status != 0 or log:
        sys.exit(log or f"NVRTC failed with status {status}")
    return text_of(compiler, program, "PTX")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    compiler = load_compiler()
    for source, architecture in itertools.product(sorted(KERNELS.glob("*/module.cu")), ARCHITECTURES):
        path = KERNELS / "ptx" / f"{source.parent.name}_{architecture}.ptx"
        ptx = compile_for(compiler, source, architecture)
        if not check:
            path.write_text(ptx)
        elif not path.exists() or path.read_text() != ptx:
            sys.exit(f"{path} is stale: run kernels/build.py")


if __name__ == "__main__":
    main()
