# The names of system calls, from the kernel's headers: the machine's own, and those of 32-bit programs.
SYSCALL_TABLES := $(BUILD)/skeletons/syscalls_native.inc $(BUILD)/skeletons/syscalls_compat.inc
SYSCALL_HEADER_native := asm/unistd.h
SYSCALL_HEADER_compat := asm/unistd_32.h
ifeq ($(ARCH),arm64)
# arm64's own headers leave these out. Debian has them in linux-libc-dev-armhf-cross.
SYSCALL_HEADER_compat := /usr/arm-linux-gnueabihf/include/asm/unistd-eabi.h
endif

$(BUILD)/user/features/calls/syscall_table.o $(BUILD)/lint/user/features/calls/syscall_table.c.tidy: $(SYSCALL_TABLES)

# The second pass resolves numbers that are defined by other macros.
PREPROCESS_SYSCALLS = $(CC) -E -P -D__NR_SYSCALL_BASE=0 -imacros $(SYSCALL_HEADER_$*) -x c
$(SYSCALL_TABLES): $(BUILD)/skeletons/syscalls_%.inc:
	@mkdir -p $(@D)
	$(PREPROCESS_SYSCALLS) -dM /dev/null | sed -nE -e '/__NR_(syscalls|arch_specific_syscall) /d' \
		-e 's/^.define __NR_([a-z0-9_]+) .*/[__NR_\1] = "\1",/p' | $(PREPROCESS_SYSCALLS) - >$@
