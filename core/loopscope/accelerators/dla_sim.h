/* A simulator of a small int8 accelerator. Its driver takes one command at a time, and returns 0 or an error. */
#ifndef DLA_SIM_H
#define DLA_SIM_H

#include <stdint.h>

#define DLA_LANES 16          /* filters that the array of multipliers works on at once */
#define DLA_FILTER_BYTES 8192 /* on the chip, for each lane */

enum { DLA_OK, DLA_BAD_COMMAND, DLA_FILTER_TOO_LARGE };

/* A convolution of NCHW images with OIHW filters, then a bias, then requantization. A dense layer is 1 by 1. */
typedef struct {
    const int8_t *input, *weights;
    const int32_t *bias; /* for each filter, or NULL */
    const float *scale;  /* for each filter */
    int8_t *output;
    int64_t images, channels, height, width, filters, out_height, out_width;
    int kernel[2], stride[2], dilation[2], before[2]; /* rows, then columns; what lies outside is the zero point */
    int input_zero, output_zero;
} dla_layer;

int dla_run_layer(const dla_layer *layer);

typedef enum { DLA_ADD, DLA_SUBTRACT, DLA_MULTIPLY, DLA_RELU } dla_operation;

/* Element by element, wrapping around. DLA_RELU does not read b. */
int dla_run_vector(dla_operation operation, const int8_t *a, const int8_t *b, int8_t *result, int64_t count);

#endif
