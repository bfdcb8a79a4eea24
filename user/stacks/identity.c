#include "stacks/identity.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "stacks/elf_sections.h"

int file_reopen_regular(int path_descriptor)
{
    if (path_descriptor < 0)
        return -1;
    struct stat status;
    int file = -1;
    if (fstat(path_descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
        char link[32];
        snprintf(link, sizeof link, "/proc/self/fd/%d", path_descriptor);
        file = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    }
    close(path_descriptor);
    return file;
}

int file_open_regular(int directory, const char *path)
{
    return file_reopen_regular(openat(directory, path, O_PATH | O_CLOEXEC));
}

void file_identity_read(int file, struct file_identity *identity)
{
    struct stat status = {0};
    fstat(file, &status);
    *identity = (struct file_identity){
        .inode = status.st_ino,
        .size = (uint64_t)status.st_size,
        .modified_ns = (uint64_t)status.st_mtim.tv_sec * NS_PER_S + (uint64_t)status.st_mtim.tv_nsec,
    };
    Elf *elf = elf_open_untrusted(file);
    const void *build_id = NULL;
    ssize_t size = elf_kind(elf) == ELF_K_ELF ? dwelf_elf_gnu_build_id(elf, &build_id) : 0;
    if (size > 0 && size <= BUILD_ID_MAX) {
        memcpy(identity->build_id, build_id, (size_t)size);
        identity->build_id_size = (uint8_t)size;
    }
    elf_end(elf);
}

bool file_identity_matches(const struct file_identity *expected, const struct file_identity *found)
{
    if (expected->build_id_size)
        return expected->build_id_size == found->build_id_size &&
               memcmp(expected->build_id, found->build_id, expected->build_id_size) == 0;
    return expected->inode == found->inode && expected->size == found->size &&
           expected->modified_ns == found->modified_ns;
}
