# The library that runs inside the target. It depends on the C library alone, so libgcc's unwinder is linked in.
PRELOAD := $(BUILD)/libbpftrace-otf2-preload.so
PRELOAD_SOURCES := $(sort $(shell find user/preload -name "*.c")) user/format/mpi_functions.c
PRELOAD_OBJECTS := $(PRELOAD_SOURCES:%.c=$(BUILD)/preloaded/%.o)
# Not CFLAGS: a sanitizer's runtime must not be brought into other people's programs.
# The runners of frequent calls inline across files.
PRELOAD_CFLAGS ?= -O2 -g -flto=auto $(if $(filter x86_64,$(MACHINE)),-mprfchw)

$(PROGRAM): | $(PRELOAD)

$(PRELOAD): $(PRELOAD_OBJECTS)
	$(CC) $(PRELOAD_CFLAGS) -shared -static-libgcc -Wl,--no-undefined,--exclude-libs,ALL,-z,now,-z,nodelete -o $@ $^

$(PRELOAD_OBJECTS): $(BUILD)/preloaded/%.o: %.c
	@mkdir -p $(@D)
	$(CC) -std=c11 $(WARNINGS) $(OWN_CPPFLAGS) $(CPPFLAGS) $(PRELOAD_CFLAGS) -fPIC -fvisibility=hidden \
		-fasynchronous-unwind-tables -MMD -MP -c -o $@ $<

-include $(PRELOAD_OBJECTS:.o=.d)
