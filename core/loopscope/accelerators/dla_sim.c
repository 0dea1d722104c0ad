#include "dla_sim.h"

#include <math.h>

/* Weights stay on the chip while the image streams past. A tap's weights for all the lanes lie side by side. */
typedef int8_t dla_memory[DLA_FILTER_BYTES][DLA_LANES];

static void load_filters(const dla_layer *layer, int64_t first, int lanes, int64_t taps, dla_memory chip) {
    for (int64_t tap = 0; tap < taps; tap++)
        for (int lane = 0; lane < DLA_LANES; lane++)
            chip[tap][lane] = lane < lanes ? layer->weights[(first + lane) * taps + tap] : 0;
}

/* Each input value goes to all the lanes at once. */
static void accumulate(const dla_layer *layer, const int8_t *image, int64_t y, int64_t x, dla_memory chip, int32_t *sums) {
    int64_t tap = 0;
    for (int64_t channel = 0; channel < layer->channels; channel++)
        for (int down = 0; down < layer->kernel[0]; down++)
            for (int across = 0; across < layer->kernel[1]; across++, tap++) {
                const int64_t row = y * layer->stride[0] + (int64_t)down * layer->dilation[0] - layer->before[0];
                const int64_t column = x * layer->stride[1] + (int64_t)across * layer->dilation[1] - layer->before[1];
                if (row < 0 || row >= layer->height || column < 0 || column >= layer->width) continue;
                const int value = image[(channel * layer->height + row) * layer->width + column] - layer->input_zero;
                for (int lane = 0; lane < DLA_LANES; lane++) sums[lane] += value * chip[tap][lane];
            }
}

static int8_t requantized(const dla_layer *layer, int64_t filter, int32_t sum) {
    const int32_t total = (int32_t)((uint32_t)sum + (uint32_t)(layer->bias ? layer->bias[filter] : 0));
    const float steps = rintf((float)total * layer->scale[filter]) + (float)layer->output_zero; /* halves go to even */
    return (int8_t)(steps < -128 ? -128 : steps > 127 ? 127 : steps);
}

int dla_run_layer(const dla_layer *layer) {
    const int64_t taps = layer->channels * layer->kernel[0] * layer->kernel[1];
    const int64_t pixels = layer->out_height * layer->out_width;
    dla_memory chip;
    if (taps > DLA_FILTER_BYTES) return DLA_FILTER_TOO_LARGE;
    for (int64_t first = 0; first < layer->filters; first += DLA_LANES) {
        const int lanes = layer->filters - first < DLA_LANES ? (int)(layer->filters - first) : DLA_LANES;
        load_filters(layer, first, lanes, taps, chip);
        for (int64_t n = 0; n < layer->images; n++)
            for (int64_t pixel = 0; pixel < pixels; pixel++) {
                const int8_t *image = layer->input + n * layer->channels * layer->height * layer->width;
                int8_t *result = layer->output + (n * layer->filters + first) * pixels + pixel;
                int32_t sums[DLA_LANES] = {0};
                accumulate(layer, image, pixel / layer->out_width, pixel % layer->out_width, chip, sums);
                for (int lane = 0; lane < lanes; lane++) result[lane * pixels] = requantized(layer, first + lane, sums[lane]);
            }
    }
    return DLA_OK;
}

int dla_run_vector(dla_operation operation, const int8_t *a, const int8_t *b, int8_t *result, int64_t count) {
    for (int64_t i = 0; i < count; i++) switch (operation) {
        case DLA_ADD: result[i] = (int8_t)(a[i] + b[i]); break;
        case DLA_SUBTRACT: result[i] = (int8_t)(a[i] - b[i]); break;
        case DLA_MULTIPLY: result[i] = (int8_t)(a[i] * b[i]); break;
        case DLA_RELU: result[i] = a[i] > 0 ? a[i] : 0; break;
        default: return DLA_BAD_COMMAND;
        }
    return DLA_OK;
}
