// Preloaded, it appends the inode of each file that is synced to the file SYNC_LOG.

#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

int fsync(int descriptor) {
    struct stat file;
    if (fstat(descriptor, &file) != 0) {
        return -1;
    }
    int log = open(SYNC_LOG, O_WRONLY | O_APPEND | O_CREAT, 0600);
    dprintf(log, "%lu\n", (unsigned long)file.st_ino);
    return close(log);
}

int fdatasync(int descriptor) { return fsync(descriptor); }
