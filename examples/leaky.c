/* Handles a million messages, and forgets to free the reply to one in a hundred. */
#include <stdio.h>
#include <stdlib.h>

enum {
    REPLY_SIZE = 2000
};

static char *render_reply(int number)
{
    char *reply = malloc(REPLY_SIZE);
    if (reply)
        snprintf(reply, REPLY_SIZE, "reply %d", number);
    return reply;
}

static void handle_message(int number)
{
    free(render_reply(number));
}

static void handle_retry(int number)
{
    render_reply(number);
}

int main(void)
{
    for (int number = 0; number < 1000000; number++)
        (number % 100 ? handle_message : handle_retry)(number);
    return 0;
}
