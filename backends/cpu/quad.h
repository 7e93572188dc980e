/* IEEE 754's 128-bit format. It is slow, but holds any product of a few f64 values. */
#ifndef CPU_QUAD_H
#define CPU_QUAD_H

#ifdef __SIZEOF_FLOAT128__
__extension__ typedef __float128 quad;
#else
typedef long double quad;
#endif

#endif
