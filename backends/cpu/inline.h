/* How the cpu backend controls inlining.
 *
 * The kernels are written once, with dtypes and options as ordinary arguments. Inlining them into a
 * caller that passes constants is what specializes them, so the kernels force it. That inlining
 * takes most of a build's time. Builds whose speed does not matter define UNSPECIALIZED, which
 * compiles in seconds and gives the same bits. */
#ifndef CPU_INLINE_H
#define CPU_INLINE_H

#define ALWAYS_INLINE static inline __attribute__((always_inline))

#ifdef UNSPECIALIZED
#define INLINE static inline
#else
#define INLINE ALWAYS_INLINE
#endif

/* Has the compiler lay out the code for this case without a jump. */
#define LIKELY(condition) __builtin_expect(!!(condition), 1)

/* For code that is rare or large, and would only bloat its callers and their stack frames. */
#define OUT_OF_LINE static __attribute__((noinline))

#endif
