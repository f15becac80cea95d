/* Embeds Python, and runs a script as `python3` would. */
#include <Python.h>

__attribute__((noinline)) int run_embedded(int count, char **arguments)
{
    volatile int status = Py_BytesMain(count, arguments);
    return status;
}

int main(int count, char **arguments)
{
    volatile int status = run_embedded(count, arguments);
    return status;
}
