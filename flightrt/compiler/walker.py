"""The builtin that runs a `Call`: it walks a table whose rows are a function and its arguments, up to a null one."""

from llvmlite import ir

from flightrt.compiler.array_call import call_python
from flightrt.compiler.jit import Library
from flightrt.compiler.kernels.vectors import WORD


def compile_walker(most_arguments: int) -> Library:
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(WORD, [WORD, WORD]), "run")
    entry, test, body, done = (function.append_basic_block() for _ in range(4))
    builder = ir.IRBuilder(entry)
    first = call_python(builder, "PyBytes_AsString", WORD.as_pointer(), function.args[0])
    builder.branch(test)

    builder.position_at_end(test)
    row = builder.phi(first.type)
    row.add_incoming(first, entry)
    address, *arguments = (builder.load(builder.gep(row, [WORD(i)])) for i in range(1 + most_arguments))
    builder.cbranch(builder.icmp_unsigned("==", address, WORD(0)), done, body)

    # The caller cleans up in every supported calling convention, so spare arguments do no harm.
    builder.position_at_end(body)
    signature = ir.FunctionType(ir.VoidType(), [WORD] * most_arguments)
    builder.call(builder.inttoptr(address, signature.as_pointer()), arguments)
    row.add_incoming(builder.gep(row, [WORD(1 + most_arguments)]), body)
    builder.branch(test)

    builder.position_at_end(done)
    call_python(builder, "Py_IncRef", ir.VoidType(), WORD(id(None)))
    builder.ret(WORD(id(None)))
    return Library(module, optimize=False)
