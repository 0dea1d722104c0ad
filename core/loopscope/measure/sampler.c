/* A thread that interrupts another one again and again, and notes which instruction it had reached. */
#define _GNU_SOURCE
#include <stdint.h>

static int64_t *ls_seen; /* for each look, the instruction's address and then the value of the marker */
static const volatile int *ls_marker;
static volatile int64_t ls_looks, ls_room;
static volatile int ls_running;

static void ls_note(uintptr_t address) {
    if (ls_looks == ls_room) return;
    ls_seen[2 * ls_looks] = (int64_t)address;
    ls_seen[2 * ls_looks + 1] = *ls_marker;
    ls_looks = ls_looks + 1;
}

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#define LS_EXPORT __declspec(dllexport)
static HANDLE ls_watched, ls_watcher;

static DWORD WINAPI ls_watch(void *unused) {
    (void)unused;
    LARGE_INTEGER rate, last, now;
    QueryPerformanceFrequency(&rate);
    while (ls_running) {
        QueryPerformanceCounter(&last); /* Sleep would wait for 15 ms */
        do SwitchToThread(), QueryPerformanceCounter(&now);
        while (now.QuadPart - last.QuadPart < rate.QuadPart / 2000);
        CONTEXT context;
        context.ContextFlags = CONTEXT_CONTROL;
        if (SuspendThread(ls_watched) == (DWORD)-1) break;
#ifdef __aarch64__
        if (GetThreadContext(ls_watched, &context)) ls_note(context.Pc);
#else
        if (GetThreadContext(ls_watched, &context)) ls_note(context.Rip);
#endif
        ResumeThread(ls_watched);
    }
    return 0;
}

static int ls_begin(void) {
    ls_watched = OpenThread(THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT, FALSE, GetCurrentThreadId());
    return ls_watched && (ls_watcher = CreateThread(NULL, 0, ls_watch, NULL, 0, NULL));
}

static void ls_end(void) {
    WaitForSingleObject(ls_watcher, INFINITE);
    CloseHandle(ls_watcher);
    CloseHandle(ls_watched);
}
#else
#include <pthread.h>
#include <signal.h>
#include <time.h>
#define LS_EXPORT
static pthread_t ls_watched, ls_watcher;

static void ls_interrupted(int number, siginfo_t *about, void *state) {
    (void)number, (void)about;
    ucontext_t *context = state;
    if (!ls_running) return;
#if defined(__APPLE__) && defined(__aarch64__)
    ls_note(context->uc_mcontext->__ss.__pc);
#elif defined(__APPLE__)
    ls_note(context->uc_mcontext->__ss.__rip);
#elif defined(__aarch64__)
    ls_note(context->uc_mcontext.pc);
#else
    ls_note(context->uc_mcontext.gregs[REG_RIP]);
#endif
}

static void *ls_watch(void *unused) {
    /* The pauses vary, so that they cannot keep step with one of the kernel's loops. */
    for (unsigned turn = 1; ls_running; turn = turn * 1103515245u + 12345u) {
        nanosleep(&(struct timespec){0, 200000 + (turn >> 8) % 200000}, 0);
        pthread_kill(ls_watched, SIGPROF);
    }
    return unused;
}

/* The handler stays in place afterwards, since a signal that came late would otherwise end the process. */
static int ls_begin(void) {
    struct sigaction action = {0};
    action.sa_sigaction = ls_interrupted;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    ls_watched = pthread_self();
    return !sigaction(SIGPROF, &action, 0) && !pthread_create(&ls_watcher, 0, ls_watch, 0);
}

static void ls_end(void) { pthread_join(ls_watcher, 0); }
#endif

/* Starts to look at the calling thread. */
LS_EXPORT void ls_start_looking(int64_t *seen, int64_t room, const volatile int *marker) {
    ls_seen = seen, ls_room = room, ls_marker = marker, ls_looks = 0, ls_running = 1;
    ls_running = ls_begin();
}

/* Returns the number of looks. */
LS_EXPORT int64_t ls_stop_looking(void) {
    if (ls_running) ls_running = 0, ls_end();
    return ls_looks;
}
