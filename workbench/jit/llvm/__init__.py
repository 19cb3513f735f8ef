"""The loop form as vector code for this CPU, through LLVM."""
