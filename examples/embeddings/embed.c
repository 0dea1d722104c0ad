/* Takes the numbers of a text's tokens as its arguments, and prints a line with the vector of each token. */
#include <stdio.h>
#include <stdlib.h>

#include "minilm.h"

enum { FEATURES = 384 };

int main(int count, char **words) {
    const int64_t length = count - 1;
    int64_t *tokens = calloc((size_t)count, sizeof *tokens), *mask = calloc((size_t)count, sizeof *mask);
    int64_t *types = calloc((size_t)count, sizeof *types);
    float *vectors = calloc((size_t)count * FEATURES, sizeof *vectors);
    if (!tokens || !mask || !types || !vectors) return 1;
    for (int64_t at = 0; at < length; at++) tokens[at] = atoll(words[at + 1]), mask[at] = 1;

    if (minilm(tokens, mask, types, vectors, 1, length)) {
        fprintf(stderr, "The model cannot take %lld tokens.\n", (long long)length);
        return 1;
    }
    for (int64_t at = 0; at < length * FEATURES; at++) printf("%.9g%c", vectors[at], (at + 1) % FEATURES ? ' ' : '\n');
    return 0;
}
