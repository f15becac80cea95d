/* Writes a title over its arguments, as PostgreSQL and nginx do, and then marks a span. */
#include <dwell.h>
#include <stdio.h>
#include <string.h>

int main(int count, char **words)
{
    char title[64];
    snprintf(title, sizeof title, "shop: %s", words[count - 1]);
    size_t room = (size_t)(strchr(words[count - 1], '\0') - words[0]);
    strncpy(words[0], title, room);
    DWELL_SCOPE("work");
    return 0;
}
