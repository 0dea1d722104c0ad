/* Set-associative caches with least-recently-used replacement. The generated walk of a nest follows this file. */
#include <stdint.h>

typedef struct {
    int64_t sets, ways;
    int64_t *lines; /* each set from most to least recently used */
} ls_level;

typedef struct {
    ls_level levels[LS_LEVELS];
    int64_t *counts; /* for each buffer: accesses, then the misses at each level */
    int64_t left, stored;
    int64_t *halfway, halfway_left, halfway_stored;
} ls_model;

static void ls_touch_line(ls_model *model, int64_t *misses, int64_t line) {
    for (int number = 0; number < LS_LEVELS; number++) {
        const ls_level *level = &model->levels[number];
        const int64_t set = level->sets & (level->sets - 1) ? line % level->sets : line & (level->sets - 1);
        int64_t *lines = level->lines + set * level->ways, moving = line;
        for (int64_t way = 0; way < level->ways; way++) {
            const int64_t found = lines[way];
            lines[way] = moving;
            if (found == line) return;
            moving = found;
        }
        misses[number]++;
    }
}

static __attribute__((noinline)) void ls_touch(ls_model *model, int buffer, int64_t address, int64_t bytes) {
    int64_t *counts = model->counts + buffer * (LS_LEVELS + 1);
    counts[0]++;
    model->left--;
    for (int64_t line = address / LS_LINE; line <= (address + bytes - 1) / LS_LINE; line++)
        ls_touch_line(model, counts + 1, line);
}

/* Called after each store. Returns whether the sample is complete. */
static __attribute__((noinline)) int ls_stored(ls_model *model, int64_t elements) {
    model->stored += elements;
    if (model->left <= model->halfway_left && !model->halfway_stored) {
        model->halfway_stored = model->stored;
        for (int at = 0; at < LS_BUFFERS * (LS_LEVELS + 1); at++) model->halfway[at] = model->counts[at];
    }
    return model->left <= 0;
}

static ls_model ls_start(const int64_t *geometry, int64_t *lines, int64_t *counts, int64_t budget) {
    ls_model model = {{{0}}, counts, budget, 0, counts + LS_BUFFERS * (LS_LEVELS + 1), budget / 2, 0};
    for (int number = 0; number < LS_LEVELS; number++) {
        model.levels[number] = (ls_level){geometry[2 * number], geometry[2 * number + 1], lines};
        lines += geometry[2 * number] * geometry[2 * number + 1];
    }
    return model;
}

static void ls_walk(ls_model *model, int64_t root, const int64_t *sizes, int64_t *const *arrays);

/* The buffers are `geometry` (sets and ways of each level), the caches' lines, the counts, the progress, and then
   the arrays from which the nest reads indices. */
#ifdef _WIN32
__declspec(dllexport)
#endif
const char *ls_entry(int64_t *const *buffers, const int64_t *root_budget_and_sizes, const void *pool, char *workspace) {
    ls_model model = ls_start(buffers[0], buffers[1], buffers[2], root_budget_and_sizes[1]);
    ls_walk(&model, root_budget_and_sizes[0], root_budget_and_sizes + 2, buffers + 4);
    buffers[3][0] = model.halfway_stored;
    buffers[3][1] = model.stored;
    buffers[3][2] = model.left;
    return 0;
}
