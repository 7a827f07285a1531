"""Compiles the kernels ahead of time, into one library for each target. It needs numba, and ziglang for its linker.

The wheel's build runs it. In a checkout whose kernels have changed, run `make kernels`.

numba gives LLVM code that is not yet optimised, and so fits any processor. It is then optimised for each target in
turn. No floating-point operation is fused or reordered, so all targets give the same bits.
"""

import inspect
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from modeswarm_edge.kernels.loading import BUILT, Kernel, fitting_targets, library_name


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str = ""


_X86, _ARM = "x86_64-unknown-linux-gnu", "-unknown-linux-gnueabihf"
# A feature that is added here must also be asked for in `loading._WIDER_X86`.
TARGETS = {
    "x86_64": Target(_X86, "x86-64"),
    "x86_64_avx2": Target(_X86, "x86-64", "+avx2"),
    "x86_64_avx512": Target(_X86, "x86-64", "+avx512f,+avx512dq,+avx512cd,+avx512bw,+avx512vl"),
    "aarch64": Target("aarch64-unknown-linux-gnu", "generic"),
    "armv7": Target("armv7" + _ARM, "generic", "+vfp3d16,-neon,-d32"),
    "armv6": Target("armv6" + _ARM, "arm1176jzf-s"),
}


def kernels() -> list[Kernel]:
    from modeswarm_edge.archive.kernel import add_up_steps
    from modeswarm_edge.judging.cutting import cut_samples
    from modeswarm_edge.judging.kernel import judge_rows
    from modeswarm_edge.kernels.distances import measure_pairs
    from modeswarm_edge.learner.step import learn_rows

    return [learn_rows, judge_rows, add_up_steps, cut_samples, measure_pairs]


def llvm_code(number: int) -> str:
    """Return one kernel's LLVM code, with a plain C function of the kernel's name in front of numba's own."""
    os.environ.update(NUMBA_OPT="0", NUMBA_LOOP_VECTORIZE="0", NUMBA_SLP_VECTORIZE="0", NUMBA_CPU_NAME="generic")
    from modeswarm_edge.kernels.jit import compile_kernel

    function = kernels()[number].function
    dispatcher = compile_kernel(function, cache_key=None)
    [(signature, result)] = dispatcher.overloads.items()
    arguments = ", ".join(f"i64 %{name}" for name in inspect.signature(function).parameters)
    return f"""{dispatcher.inspect_llvm(signature)}
define i64 @{function.__name__}({arguments}) {{
  %result = alloca i64
  %exception = alloca ptr
  call i32 @"{result.fndesc.mangled_name}"(ptr %result, ptr %exception, {arguments})
  %value = load i64, ptr %result
  ret i64 %value
}}
"""


def library(name: str, codes: list[str]) -> bytes:
    """Optimise the kernels' code for one target, and return the linked library."""
    from llvmlite import binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = TARGETS[name]
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=3, reloc="pic", codemodel="small"
    )
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = False  # `lanes` has seen to it
    exported = {kernel.function.__name__ for kernel in kernels()}
    with tempfile.TemporaryDirectory() as folder:
        objects = [Path(folder, f"{number}.o") for number in range(len(codes))]
        for code, path in zip(codes, objects, strict=True):
            module = llvm.parse_assembly(re.sub(r"^target .*", "", code, flags=re.M))
            module.triple, module.data_layout = target.triple, str(machine.target_data)
            for each in (*module.functions, *module.global_variables):
                if not each.is_declaration and each.name not in exported:
                    each.linkage = "internal"
            passes = llvm.create_pass_builder(machine, tuning)
            passes.getModulePassManager().run(module, passes)
            path.write_bytes(machine.emit_object(module))
        linked = Path(folder, "kernels.so")
        linker = [sys.executable, "-m", "ziglang", "ld.lld", "-shared", "-z", "now", "-z", "max-page-size=65536"]
        subprocess.run([*linker, "-o", linked, *objects], check=True)
        return linked.read_bytes()


def build(targets: list[str]) -> None:
    """Make the libraries that are missing, and remove all that are stale or damaged."""
    BUILT.mkdir(exist_ok=True)
    for path in BUILT.glob("*.so"):
        if path.name != library_name(path.name.partition(".")[0], path.read_bytes()):
            path.unlink()
    missing = [target for target in targets if not any(BUILT.glob(f"{target}.*.so"))]
    if not missing:
        return
    with ProcessPoolExecutor(min(os.cpu_count() or 1, len(TARGETS))) as pool:
        codes = list(pool.map(llvm_code, range(len(kernels()))))
        for target, content in zip(missing, pool.map(library, missing, [codes] * len(missing)), strict=True):
            (BUILT / library_name(target, content)).write_bytes(content)


if __name__ == "__main__":
    build(fitting_targets()[:1] if "--this-machine" in sys.argv else list(TARGETS))
