// STAND-IN for a compiler step that needs much memory, and for the system that ends it past a limit.
// `glutton TOP SOURCE` really takes the megabytes that the source's first line states. If all that run would then
// hold more than TOP/cap, it gets SIGKILL. Each adds the total that it saw to TOP/totals.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

static long number_in(const char *path, const char *format) {
    long number = 0;
    FILE *file = fopen(path, "r");
    return file && fscanf(file, format, &number) == 1 ? number : 0;
}

static void put(const char *path, const char *mode, long number) {
    FILE *file = fopen(path, mode);
    fprintf(file, "%ld\n", number);
    fclose(file);
}

int main(int count, char **words) {
    long own = count == 3 ? number_in(words[2], "// %ld MB") : 0;
    if (own == 0 || chdir(words[1]) != 0) return 2;
    volatile char *memory = malloc(own * 1000000);
    for (long at = 0; at < own * 1000000; at += 4096) memory[at] = 1;

    int lock = fileno(fopen("cap", "r"));
    flock(lock, LOCK_EX);
    long total = number_in("held", "%ld") + own;
    put("totals", "a", total);
    if (total > number_in("cap", "%ld")) raise(SIGKILL);
    put("held", "w", total);
    flock(lock, LOCK_UN);

    usleep(500000);
    flock(lock, LOCK_EX);
    put("held", "w", number_in("held", "%ld") - own);
}
