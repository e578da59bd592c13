"""From Python functions to machine code: build LLVM IR, compile it, cache it, load it."""
