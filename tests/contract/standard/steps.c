/* Uses files in every way at each step. The folder in argv[1] shows how far it is, and tells it when to finish. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char *in(const char *folder, const char *name) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static void put(const char *path, const char *mode, long number) {
    FILE *file = fopen(path, mode);
    if (!file || fprintf(file, "%ld\n", number) < 0 || fclose(file)) abort();
}

int main(int argc, char **argv) {
    long number, total, step = 0;
    char name[32];
    put(in(argv[1], "starts"), "a", 1);
    FILE *appended = fopen("appended", "a"), *rewritten = fopen("rewritten", "w+");
    if (remove("used-up")) abort();
    setvbuf(stdin, NULL, _IONBF, 0);
    fputs("0\n", rewritten);
    while (scanf("%ld", &number) == 1) {
        printf("%ld\n", number);
        fprintf(stderr, "e%ld\n", number);
        fprintf(appended, "%ld\n", number);
        if (!malloc(5000)) abort(); /* the heap must grow after a restart too */
        rewind(rewritten);
        if (fscanf(rewritten, "%ld", &total) != 1) abort();
        rewind(rewritten);
        fprintf(rewritten, "%ld\n", total + number);
        fflush(stdout), fflush(appended), fflush(rewritten);
        if (argc > 2) {
            put("reopened", "a", number);
            put(in(getenv("TMPDIR"), "by-path"), "a", number);
            snprintf(name, sizeof name, "made.%ld", step);
            if (step % 20 == 0) put(name, "wx", number);
        }
        put(in(argv[1], "steps"), "a", ++step);
        if (access(in(argv[1], "finish"), F_OK)) usleep(step < 1000 ? 10000 : 200000);
    }
    return 7;
}
