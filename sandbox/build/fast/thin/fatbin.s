/* The machine code to which fatbin.c points. */
    .section .nv_fatbin, "a"
    .balign 8
    .globl fuseloop_fatbin
    .hidden fuseloop_fatbin
fuseloop_fatbin:
    .incbin "cuda.fatbin"
    .balign 8

    .section .note.GNU-stack, "", %progbits
