/* As a library: makes the first malloc of the process while libc holds the lock on locales. */
#include <locale.h>
#include <unistd.h>

static locale_t locale;

__attribute__((constructor)) static void on_load(void)
{
    locale = newlocale(LC_NUMERIC_MASK, "POSIX", NULL);
}

__attribute__((destructor)) static void on_unload(void)
{
    alarm(20); /* if that lock is damaged, the next line never returns */
    freelocale(locale);
}
