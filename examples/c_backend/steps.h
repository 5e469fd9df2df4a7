// The chip's instructions, in C. Every tensor has six axes here, with leading ones of extent 1.
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RANK = 6, BATCH = 2, CHANNEL = 3, ROW = 4, COLUMN = 5 };

// Part of a tensor. `data` is the element at `origin`, and strides are in bytes.
typedef struct {
  char* data;
  long origin[RANK], extent[RANK], stride[RANK];
} Tile;

typedef struct {
  long size[2], stride[2], dilation[2], pad[2];
} Window;

#define FOR(i, count) for (long i = 0; i < (count); ++i)
#define EACH(t)                  \
  FOR(p0, (t).extent[0])         \
    FOR(p1, (t).extent[1])       \
      FOR(p2, (t).extent[2])     \
        FOR(p3, (t).extent[3])   \
          FOR(p4, (t).extent[4]) \
            FOR(p5, (t).extent[5])
#define PLACE(t, a, b, c, d)                                                  \
  ((t).data + p0 * (t).stride[0] + p1 * (t).stride[1] + (a) * (t).stride[2] + \
   (b) * (t).stride[3] + (c) * (t).stride[4] + (d) * (t).stride[5])
#define AT(type, t) (*(type*)PLACE(t, p2, p3, p4, p5))

static inline long min(long a, long b) { return a < b ? a : b; }
static inline long max(long a, long b) { return a < b ? b : a; }
static inline float sum(float a, float b) { return a + b; }
// Both keep a NaN.
static inline float larger(float a, float b) { return a < b || isnan(b) ? b : a; }
static inline float smaller(float a, float b) { return b < a || isnan(b) ? b : a; }

static inline long checked_index(int64_t index, long extent) {
  if (index >= -extent && index < extent) return index < 0 ? index + extent : index;
  fprintf(stderr, "index %lld is out of range for an extent of %ld\n", (long long)index, extent);
  exit(EXIT_FAILURE);
}

// The matrix unit: sums[0..count) += x[0..count), or one x for all, times w[0..count).
static inline void multiply_add(float* restrict sums, const float* x, bool one_x, const float* w,
                                long count) {
  if (one_x)
    FOR(i, count) sums[i] += *x * w[i];
  if (!one_x)
    FOR(i, count) sums[i] += x[i] * w[i];
}

static inline void multiply(Tile sums, Tile a, Tile b) {
  Tile terms = sums;
  terms.extent[COLUMN] = a.extent[COLUMN];
  EACH(terms)
    multiply_add((float*)PLACE(sums, p2, p3, p4, 0), &AT(float, a), true,
                 (float*)PLACE(b, p2, p3, p5, 0), sums.extent[COLUMN]);
}

// Where a window's tap reads in `x`, or -1 in the padding.
static inline long tap_in(Tile x, Tile y, const Window* window, int axis, long position, long tap) {
  const int index = ROW + axis;
  const long at = (y.origin[index] + position) * window->stride[axis] - window->pad[axis] +
                  tap * window->dilation[axis] - x.origin[index];
  return at >= 0 && at < x.extent[index] ? at : -1;
}

// Declares `row` and `column` in `x` for each tap `u`, `v` of each pixel of `y`.
#define EACH_TAP(x, y, window)                                    \
  const long p0 = 0, p1 = 0;                                      \
  FOR(p2, (y).extent[BATCH])                                      \
    FOR(p4, (y).extent[ROW])                                      \
      FOR(p5, (y).extent[COLUMN])                                 \
        FOR(u, (window).size[0])                                  \
          FOR(v, (window).size[1])                                \
            for (long row = tap_in(x, y, &(window), 0, p4, u),    \
                      column = tap_in(x, y, &(window), 1, p5, v); \
                 row >= 0 && column >= 0; row = -1)

// Each group makes `filters` channels from `channels`. In a grouped convolution, `w` is all
// filters.
static inline void convolve(Tile sums, Tile x, Tile w, Window window, long filters, long channels) {
  const bool depthwise = filters == 1 && channels == 1;
  const long first = sums.origin[CHANNEL], end = first + sums.extent[CHANNEL];
  EACH_TAP(x, sums, window)
    for (long filter = first, count; filter < end; filter += count) {
      count = depthwise ? end - filter : min(end - filter, filters - filter % filters);
      const long channel = filter / filters * channels + w.origin[CHANNEL] - x.origin[CHANNEL];
      FOR(c, w.extent[CHANNEL]) {
        multiply_add((float*)PLACE(sums, p2, filter - first, p4, p5),
                     (float*)PLACE(x, p2, channel + c, row, column), !depthwise,
                     (float*)PLACE(w, filter - w.origin[BATCH], c, u, v), count);
      }
    }
}

static inline void pool(Tile y, Tile x, Window window) {
  EACH_TAP(x, y, window)
    FOR(p3, y.extent[CHANNEL])
      AT(float, y) = larger(AT(float, y), *(float*)PLACE(x, p2, p3, row, column));
}

// Exactly `size` bytes, so that AddressSanitizer sees any overrun; from `path` unless that is null.
static inline char* region(const char* path, size_t size) {
  char* bytes = malloc(size > 0 ? size : 1);
  FILE* file = path != NULL ? fopen(path, "rb") : NULL;
  if (bytes == NULL || (path != NULL && (file == NULL || fread(bytes, 1, size, file) != size))) {
    fprintf(stderr, "cannot get %zu bytes from %s\n", size, path != NULL ? path : "the heap");
    exit(EXIT_FAILURE);
  }
  if (file != NULL) fclose(file);
  return bytes;
}

static inline void save(const char* path, const char* bytes, size_t size) {
  FILE* file = fopen(path, "wb");
  if (file != NULL && fwrite(bytes, 1, size, file) == size && fclose(file) == 0) return;
  fprintf(stderr, "cannot write %s\n", path);
  exit(EXIT_FAILURE);
}
