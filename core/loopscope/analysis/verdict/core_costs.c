/* Small loops that each keep one part of a core busy. `sizes` has the loop's number and how often it goes round. */
#include <stdint.h>

typedef float vector __attribute__((vector_size(LS_VECTOR_BYTES)));

/* The compiler must hold the value in a register here, and may assume nothing about it afterwards. */
#define HOLD_INTEGER(x) __asm__ volatile("" : "+r"(x))
#if defined(__aarch64__)
#define HOLD(x) __asm__ volatile("" : "+w"(x))
#else
#define HOLD(x) __asm__ volatile("" : "+x"(x))
#endif

#define EACH(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11)
#define DECLARE(n) value x##n = one; int64_t i##n = n; HOLD(x##n); (void)i##n;
#define LOOP(name, type, DO) \
    static __attribute__((noinline)) void name(int64_t rounds, void *memory) { \
        typedef type value; \
        volatile value *cells = memory; \
        value one = cells[0], zero = cells[1]; \
        HOLD(one); HOLD(zero); \
        EACH(DECLARE) \
        while (rounds-- > 0) { EACH(DO) EACH(DO) } \
    }

/* In a chain, each instruction needs the result of the one before. */
#define CYCLE(n) i0 += rounds; HOLD_INTEGER(i0);
#define ADD_CHAIN(n) x0 += zero; HOLD(x0);
#define MULTIPLY_CHAIN(n) x0 += one * zero; HOLD(x0); HOLD(zero);
#define MEMORY_CHAIN(n) cells[2] = cells[2] + zero;
#define ADD(n) x##n += zero; HOLD(x##n);
#define MULTIPLY(n) x##n *= one; HOLD(x##n);
#define MIXED(n) if (n % 2) { ADD(n) } else { MULTIPLY(n) }
#define DIVIDE(n) x##n /= one; HOLD(x##n);
#define LOAD(n) x##n = cells[n]; HOLD(x##n);
#define STORE(n) cells[n + 2] = one;
#define INTEGER(n) if (n % 2) { i1 ^= rounds; HOLD_INTEGER(i1); i3 ^= rounds; HOLD_INTEGER(i3); \
    i5 ^= rounds; HOLD_INTEGER(i5); } else { i0 ^= rounds; HOLD_INTEGER(i0); i2 ^= rounds; HOLD_INTEGER(i2); \
    i4 ^= rounds; HOLD_INTEGER(i4); }
#define ANY(n) INTEGER(n) MIXED(n) { value loaded = cells[n]; HOLD(loaded); }

LOOP(cycle, float, CYCLE)
LOOP(add_chain, float, ADD_CHAIN)
LOOP(multiply_chain, float, MULTIPLY_CHAIN)
LOOP(memory_chain, vector, MEMORY_CHAIN)
LOOP(integer, float, INTEGER)
LOOP(any, float, ANY)
#define BOTH(name, DO) LOOP(scalar_##name, float, DO) LOOP(vector_##name, vector, DO)
BOTH(add, ADD)
BOTH(multiply, MULTIPLY)
BOTH(mixed, MIXED)
BOTH(divide, DIVIDE)
BOTH(load, LOAD)
BOTH(store, STORE)

#ifdef _WIN32
__declspec(dllexport)
#endif
const char *ls_entry(void *const *buffers, const int64_t *sizes, const void *pool, char *workspace) {
    static void (*const loops[])(int64_t, void *) = {LS_LOOPS};
    (void)pool, (void)workspace;
    loops[sizes[0]](sizes[1], buffers[0]);
    return 0;
}
