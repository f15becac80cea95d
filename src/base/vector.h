/* Growable arrays of any type. A zeroed vector is empty. */
#pragma once

#include <string.h>

#include "base/memory.h"

#define VECTOR(type) \
    struct { \
        __typeof__(type) *items; \
        size_t count; \
        size_t capacity; \
    }

typedef VECTOR(uint32_t) u32_vector;
typedef VECTOR(uint64_t) u64_vector;
typedef VECTOR(int64_t) i64_vector;

NEVER_NULL void *vector_grow(void *items, size_t *capacity, size_t needed, size_t item_size);
void vector_free_untyped(void *vector);

#define AUTO_VECTOR CLEANUP(vector_free_untyped)
#define vector_item_size(vector) sizeof(__typeof__(*(vector)->items))

#define vector_reserve(vector, extra) \
    ((vector)->items && (vector)->capacity - (vector)->count >= (extra) \
         ? (void)0 \
         : (void)((vector)->items = \
                      vector_grow((vector)->items, &(vector)->capacity, (vector)->count + (extra), \
                                  vector_item_size(vector))))

/* The item is evaluated first, so it may refer to the vector's own items. */
#define vector_push(vector, ...) \
    do { \
        __typeof__(*(vector)->items) pushed_ = __VA_ARGS__; \
        vector_reserve(vector, 1); \
        (vector)->items[(vector)->count++] = pushed_; \
    } while (0)

/* Adds uninitialised items and yields the first. */
#define vector_extend(vector, extra) \
    ({ \
        size_t extra_ = (extra); \
        vector_reserve(vector, extra_); \
        (vector)->count += extra_; \
        (vector)->items + (vector)->count - extra_; \
    })

#define vector_append(vector, source, source_count) \
    do { \
        size_t appended_ = (source_count); \
        if (appended_) \
            memcpy(vector_extend(vector, appended_), source, appended_ *vector_item_size(vector)); \
    } while (0)

/* For an index that was validated elsewhere: a mistake there stops the program here. */
#define vector_at(vector, index) \
    (*({ \
        size_t index_ = (index); \
        if (!(vector)->items || index_ >= (vector)->count) \
            abort(); \
        (vector)->items + index_; \
    }))

#define vector_last(vector) ((vector)->items[(vector)->count - 1])

#define vector_each(item, vector) \
    for (__auto_type(item) = (vector)->items; \
         (item) && (item) < (vector)->items + (vector)->count; (item)++)

#define vector_sort(vector, compare) \
    ((vector)->count ? qsort((vector)->items, (vector)->count, vector_item_size(vector), compare) \
                     : (void)0)

#define vector_sort_with(vector, compare, context) \
    ((vector)->count \
         ? qsort_r((vector)->items, (vector)->count, vector_item_size(vector), compare, context) \
         : (void)0)

/* In a vector sorted by `field`, how many items have a value of at most `key`. */
#define vector_upper_bound(vector, field, key) \
    ({ \
        size_t low_ = 0; \
        size_t high_ = (vector)->count; \
        while (low_ < high_) { \
            size_t middle_ = low_ + (high_ - low_) / 2; \
            if ((vector)->items[middle_].field <= (key)) \
                low_ = middle_ + 1; \
            else \
                high_ = middle_; \
        } \
        low_; \
    })

/* In a vector of ranges sorted by `start`, the one that holds `key`, or NULL. */
#define vector_find_range(vector, key) \
    ({ \
        size_t after_ = vector_upper_bound(vector, start, key); \
        after_ && (key) < (vector)->items[after_ - 1].end ? &(vector)->items[after_ - 1] : NULL; \
    })

#define vector_free(vector) \
    (free((void *)(vector)->items), (vector)->items = NULL, \
     (vector)->count = (vector)->capacity = 0)
