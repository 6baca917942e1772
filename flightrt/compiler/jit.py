"""LLVM modules as machine code, in this process or for another processor."""

from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir

from flightrt.compiler.targets import Target, host_target


class Library:
    """The machine code of `module`. It stays loaded for as long as this object lives."""

    def __init__(self, module: ir.Module, *, optimize: bool = True, target: Target | None = None) -> None:
        machine = _machine(target or host_target(), jit=True)
        parsed = _parse(module)
        if optimize:
            passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
            passes.getModulePassManager().run(parsed, passes)
        self._engine = llvm.create_mcjit_compiler(parsed, machine)
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))


def object_code(module: ir.Module, target: Target) -> bytes:
    return bytes(_machine(target, reloc="pic", codemodel="small").emit_object(_parse(module)))


def loadable_code(module: ir.Module | str, target: Target) -> bytes:
    """Object code for `loader.py`."""
    return bytes(_machine(target, reloc="static", codemodel="large").emit_object(_parse(module)))


def assembly(module: ir.Module, target: Target) -> str:
    return str(_machine(target, reloc="pic", codemodel="small").emit_assembly(_parse(module)))


def _machine(target: Target, **options: Any) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, **options
    )


def _parse(module: ir.Module | str) -> Any:
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    return parsed
