"""The CPU back end: the loop form as vector code, through LLVM. From the top down:

executable     runs a program: its compiled entry points, and BLAS between them
render         writes the module, and shares large loops out to the threads of a pool
stage          writes one loop nest, and chooses the loop to vectorise
instructions   writes its arithmetic, with exp and its kin made of `polynomials`
ir             is the text of LLVM IR, behind Python's operators
machine        has LLVM turn that text into machine code, and holds the pool
"""
