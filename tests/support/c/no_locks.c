// Preloaded, it makes file locks fail as they do on NFS without a lock daemon. They still work below the folder in
// LOCAL_DISK, if that is set.

#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int flock(int descriptor, int operation) {
    const char *local_disk = getenv("LOCAL_DISK");
    char link[64];
    char path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (local_disk && readlink(link, path, sizeof path - 1) > 0 && strncmp(path, local_disk, strlen(local_disk)) == 0) {
        return syscall(SYS_flock, descriptor, operation);
    }
    errno = ENOLCK;
    return -1;
}
