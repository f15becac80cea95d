/* How uncertain a profile's values are, from the way that its samples were taken. */
#pragma once

#include "report/view.h"

struct sampling_error {
    const struct view *view;
    double grain;       /* what one draw adds to a value; 0 if the values are exact */
    double heap_period; /* if the type is of the heap; then `grain` is not used */
    size_t objects;     /* the indexes of its pair of types */
    size_t bytes;
};

struct sampling_error sampling_error_of(const struct view *view);
double sampling_error_variance(const struct sampling_error *error, const struct sample *sample);
