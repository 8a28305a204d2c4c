// Preloaded, it makes file locks fail as they do on NFS without a lock daemon.

#include <errno.h>

int flock(int descriptor, int operation) {
    errno = ENOLCK;
    return -1;
}
