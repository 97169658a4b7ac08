"""The steps from a kernel's bytecode to machine code: only those of Numba's that kernels need."""

from typing import Any

from llvmlite import binding as llvm
from numba.core import codegen, compiler, compiler_machinery, typed_passes, untyped_passes

from dyninf._jit.dialect import CheckDialect

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    CheckDialect,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _EntryLibrary(codegen.JITCodeLibrary):
    """An entry with all its callees, optimised once.

    Most loops here run a few times, over a node's factors, and rows are vectorised already. Numba's own
    passes would unroll and vectorise those loops, which makes them slower.
    """

    def _optimize_functions(self, ll_module: Any) -> None:
        """Tidy the code early, so that there is less to copy into each caller."""
        ll_module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(ll_module, self._pass_builder())

    def _optimize_final_module(self) -> None:
        builder = self._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)

    def _pass_builder(self) -> Any:
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.loop_interleaving = False
        options.loop_vectorization = options.slp_vectorization = False
        return llvm.create_pass_builder(self._codegen._tm, options)


class _LinkOnlyLibrary(_EntryLibrary):
    """Code that is only ever linked into a caller.

    Numba would optimise it and emit machine code at every level of the call tree, which makes
    compiling several times slower.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class EntryCompiler(compiler.CompilerBase):
    library_class = _EntryLibrary

    def __init__(self, typing: Any, target: Any, _library: None, *others: Any) -> None:
        library = self.library_class(target.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing, target, library, *others)

    def define_pipelines(self) -> list[Any]:
        manager = compiler_machinery.PassManager("kernel")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class KernelCompiler(EntryCompiler):
    library_class = _LinkOnlyLibrary
