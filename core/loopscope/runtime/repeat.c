/* A Python function, in C, that repeats an earlier call of a kernel if it is given arrays like that call's.

   It needs no header and no library of Python's. `repeats.py` hands it the three functions that it calls, and the
   place where an object's own fields start. NumPy keeps the first fields of an array the same in all its versions. */

typedef struct {
    char *data;
    int ndim;
    const intptr_t *shape, *strides;
    const void *base, *dtype;
    int flags;
} ls_array;

typedef struct {
    const ls_array *like; /* only its shape and its dtype are used */
    intptr_t place, bytes, flags;
} ls_argument;

typedef struct {
    ls_entry_point entry;
    void **buffers;
    const int64_t *sizes;
    char *workspace;
    const ls_argument *arguments;
    intptr_t count, threads, is_running;
} ls_earlier_call;

LS_EXPORT struct {
    intptr_t head;
    const void *ndarray;
    void *(*as_bool)(long);
    void *(*release_lock)(void);
    void (*take_lock)(void *);
} ls_python = {0};

enum { LS_WRITEABLE = 0x400 };

static const ls_array *ls_fields(const void *object) { return (const ls_array *)((const char *)object + ls_python.head); }

static int ls_is_like(const void *object, const ls_argument *wanted) {
    const ls_array *array = ls_fields(object), *like = wanted->like;
    if (((const void *const *)array)[-1] != ls_python.ndarray) return 0; /* the head ends with the object's type */
    if (array->dtype != like->dtype || array->ndim != like->ndim || (~array->flags & wanted->flags)) return 0;
    for (int axis = 0; axis < array->ndim; axis++)
        if (array->shape[axis] != like->shape[axis]) return 0;
    return 1;
}

static int ls_can_repeat(const ls_earlier_call *call, void *const *objects, intptr_t count) {
    const ls_argument *wanted = call->arguments;
    if (count != call->count) return 0;
    for (intptr_t n = 0; n < count; n++)
        if (!ls_is_like(objects[n], &wanted[n])) return 0;
    for (intptr_t out = 0; out < count; out++)
        for (intptr_t n = 0; n < count && (wanted[out].flags & LS_WRITEABLE); n++) {
            const uintptr_t ours = (uintptr_t)ls_fields(objects[out])->data, theirs = (uintptr_t)ls_fields(objects[n])->data;
            if (n != out && ours < theirs + wanted[n].bytes && theirs < ours + wanted[out].bytes) return 0;
        }
    return 1;
}

/* `self` is an array that holds an ls_earlier_call. It gives False, and does nothing, unless it can run the kernel. */
LS_EXPORT void *ls_repeat(void *self, void *const *objects, intptr_t count) {
    ls_earlier_call *call = (ls_earlier_call *)ls_fields(self)->data;
    if (!ls_can_repeat(call, objects, count) || __atomic_exchange_n(&call->is_running, 1, __ATOMIC_ACQUIRE))
        return ls_python.as_bool(0);
    for (intptr_t n = 0; n < count; n++) call->buffers[call->arguments[n].place] = ls_fields(objects[n])->data;
    void *thread = ls_python.release_lock();
    ls_call(call->entry, call->buffers, call->sizes, (int)call->threads, call->workspace, 1);
    ls_python.take_lock(thread);
    __atomic_store_n(&call->is_running, 0, __ATOMIC_RELEASE);
    return ls_python.as_bool(1);
}
