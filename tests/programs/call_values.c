/* Functions with each kind of parameter and result. */
#include <stdbool.h>
#include <string.h>

#include "burn.h"

enum colour {
    RED,
    GREEN = 5,
    BLUE = -2
};

struct pair {
    double real;
    int whole;
};

struct large {
    long words[4];
};

static volatile long double sink;

KEPT long integers(signed char tiny, unsigned short small, int negative, unsigned long huge,
                   bool flag, char letter)
{
    sink = tiny + small + negative + (long double)huge + flag + letter;
    return negative * 2L;
}

KEPT double reals(float single, int between, double twice, long double extended)
{
    sink = extended + between;
    return single + twice;
}

KEPT long double extended(long double value)
{
    return value * 2;
}

KEPT enum colour colours(enum colour known, enum colour unknown)
{
    sink = known + unknown;
    return BLUE;
}

KEPT const char *strings(const char *text, const char *none, char *bad, const char *lengthy,
                         void *pointer)
{
    sink = !text + !none + !bad + !lengthy + !pointer;
    return text + 1;
}

KEPT struct large aggregates(struct pair pair, int second, struct large large, double third)
{
    large.words[0] += (long)(pair.real + pair.whole + second + third);
    return large;
}

KEPT void many(int a, int b, int c, int d, int e, int f, int g, const char *h)
{
    sink = a + b + c + d + e + f + g + *h;
}

static inline __attribute__((always_inline)) int only_inlined(int value)
{
    sink = value;
    return value + 1;
}

int main(int count, char **arguments)
{
    char lengthy[100] = "";
    memset(lengthy, 'x', sizeof lengthy - 1);
    integers(-3, 65535, -70000, -1UL, true, 'q');
    reals(0.1F, 7, 2.5, 1e-3L);
    extended(1.25L);
    colours(GREEN, 77);
    strings("a \"b\"\n\033", NULL, (char *)8, lengthy, (void *)0x1234);
    aggregates((struct pair){1, 2}, 3, (struct large){{4}}, 5.5);
    many(1, 2, 3, 4, 5, 6, 7, "eight");
    printf("%d\n", only_inlined(count));
    return arguments[1] ? 3 : 0;
}
