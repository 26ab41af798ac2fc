# Bare multiply-add loops that touch no memory: void NAME(long iterations).
# An iteration makes one step for each of 12 accumulators, which hides every latency.
        .intel_syntax noprefix

        .macro  peak step, v, encoding
        .globl  \step\()_\v
\step\()_\v:
        .irp    i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
        .ifc    \encoding, sse
        pxor    xmm\i, xmm\i
        .else
        vpxor   xmm\i, xmm\i, xmm\i
        .endif
        .endr
        .p2align 6
1:
        .irp    i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
        \step   \v\i, \v\()12, \v\()13, \v\()14, \v\()15
        .endr
        dec     rdi
        jnz     1b
        .ifnc   \encoding, sse
        vzeroupper
        .endif
        ret
        .endm

        .macro  widened_sse sum, a, b, ones, product
        movdqa  \product, \a
        pmaddwd \product, \b
        paddd   \sum, \product
        .endm

        .macro  saturating_sse sum, a, b, ones, product
        movdqa  \product, \a
        pmaddubsw \product, \b
        pmaddwd \product, \ones
        paddd   \sum, \product
        .endm

        .macro  mul_add_sse sum, a, b, ones, product
        movaps  \product, \a
        mulps   \product, \b
        addps   \sum, \product
        .endm

        .macro  widened sum, a, b, ones, product
        vpmaddwd \product, \a, \b
        vpaddd  \sum, \sum, \product
        .endm

        .macro  saturating sum, a, b, ones, product
        vpmaddubsw \product, \a, \b
        vpmaddwd \product, \product, \ones
        vpaddd  \sum, \sum, \product
        .endm

        .macro  mul_add sum, a, b, ones, product
        vmulps  \product, \a, \b
        vaddps  \sum, \sum, \product
        .endm

        .macro  fma sum, a, b, ones, product
        vfmadd231ps \sum, \a, \b
        .endm

        .macro  vnni_vex sum, a, b, ones, product
        {vex} vpdpbusd \sum, \a, \b
        .endm

        .macro  vnni sum, a, b, ones, product
        vpdpbusd \sum, \a, \b
        .endm

        .text
        peak    widened_sse, xmm, sse
        peak    saturating_sse, xmm, sse
        peak    mul_add_sse, xmm, sse
        .irp    v, xmm, ymm, zmm
        peak    widened, \v
        peak    saturating, \v
        .endr
        peak    mul_add, ymm
        peak    fma, ymm
        peak    fma, zmm
        peak    vnni_vex, ymm
        peak    vnni, zmm

# An iteration is 12 multiplications in one chain. Each takes 3 cycles on Intel's cores and on Zen.
        .globl  multiply_chain
multiply_chain:
        .p2align 6
1:
        .rept   12
        imul    rax, rax
        .endr
        dec     rdi
        jnz     1b
        ret

        .section .note.GNU-stack, "", @progbits
