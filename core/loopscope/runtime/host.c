/* Built once for each compiler and machine. It reports what the compiler found, and holds the process's pool. */

#ifdef _WIN32
#define LS_EXPORT __declspec(dllexport)
#else
#define LS_EXPORT
#endif

LS_EXPORT int ls_vector_bytes(void) {
#if defined(__AVX512F__) && defined(__AVX512BW__)
    return 64;
#elif defined(__AVX2__)
    return 32;
#else
    return 16;
#endif
}

LS_EXPORT int ls_has_fma(void) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__FP_FAST_FMAF)
    return 1;
#else
    return 0;
#endif
}

/* The macros that say which dot products of small integers the compiler may use. */
LS_EXPORT const char *ls_features(void) {
    return ""
#ifdef __SSE2__
    " __SSE2__"
#endif
#ifdef __AVX2__
    " __AVX2__"
#endif
#ifdef __AVX512BW__
    " __AVX512BW__"
#endif
#ifdef __AVXVNNI__
    " __AVXVNNI__"
#endif
#ifdef __AVX512VNNI__
    " __AVX512VNNI__"
#endif
#ifdef __ARM_FEATURE_DOTPROD
    " __ARM_FEATURE_DOTPROD"
#endif
    ;
}

typedef const char *(*ls_entry_point)(void *const *buffers, const int64_t *sizes, const ls_pool *pool, char *workspace);

/* Repeating here keeps Python's overhead out of the timings of small kernels. It returns a region that failed. */
LS_EXPORT const char *ls_call(
    ls_entry_point entry, void *const *buffers, const int64_t *sizes, int threads, char *workspace, int64_t times) {
    const ls_pool pool = ls_pool_of(threads);
    const char *failed = 0;
    while (times-- > 0 && !failed) failed = entry(buffers, sizes, &pool, workspace);
    return failed;
}
