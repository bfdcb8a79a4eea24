# `make` builds build/bpftrace-otf2. The other targets are in mk/.
VERSION := 0.1.0
BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
CFLAGS ?= -O2 -g

# A file with x86 or arm64 in its name is for that architecture only.
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
ARCH := $(patsubst x86_64,x86,$(MACHINE:aarch64=arm64))
$(if $(filter-out x86 arm64,$(ARCH)),$(error $(CC) compiles for $(MACHINE); only x86-64 and arm64 are supported))
FOREIGN_ARCH := $(filter-out $(ARCH),x86 arm64)
native = $(foreach file,$1,$(if $(findstring $(FOREIGN_ARCH),$(notdir $(file))),,$(file)))

PACKAGES := capstone glib-2.0 libbpf libdebuginfod libdw libelf liblzma libtraceevent libzstd zlib
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
OWN_CPPFLAGS := -D_GNU_SOURCE -DVERSION='"$(VERSION)"' -Iuser -Ibpf -isystem $(BUILD)/skeletons \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES)))
COMPILE = $(CC) -std=c11 $(WARNINGS) $(OWN_CPPFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP
LIBS := $(shell pkg-config --libs $(PACKAGES)) -lotf2 -liberty -lpfm -lsensors -lm -pthread
BPF_FLAGS := -target bpf -mcpu=v3 -D__TARGET_ARCH_$(ARCH) -O2 -g -Wall -Wextra -Wno-unused-parameter -Ivmlinux \
	-idirafter $(SYSROOT)/usr/include/$(MACHINE)-linux-gnu

SOURCES := $(call native,$(sort $(shell find user -name "*.c" -not -path "user/preload/*")))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
BPF_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(call native,$(wildcard bpf/*.bpf.c)))
SKELETON := $(if $(BPF_OBJECTS),$(BUILD)/skeletons/tracer.skel.h)
PROGRAM := $(BUILD)/bpftrace-otf2

.PHONY: all clean
.DELETE_ON_ERROR:

all: $(PROGRAM)

$(PROGRAM): $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/user/%.o: user/%.c | $(SKELETON)
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

# -MMD leaves system headers out, and the skeleton is included as one to keep linters off it.
SKELETON_USERS := $(shell grep -l 'record/skeleton.h' $(SOURCES))
$(SKELETON_USERS:%.c=$(BUILD)/%.o): $(SKELETON)

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -ffile-prefix-map=$(CURDIR)=. -MMD -MP -c -o $@ $<

# All sources are linked into one object, so that they share the scope and the rings.
$(BUILD)/skeletons/tracer.skel.h: $(BPF_OBJECTS)
	@mkdir -p $(@D)
	$(BPFTOOL) gen object $(BUILD)/tracer.o $^
	{ echo "// NOLINTBEGIN"; $(BPFTOOL) gen skeleton $(BUILD)/tracer.o name tracer_bpf && echo "// NOLINTEND"; } >$@

clean:
	rm -rf $(BUILD)

include $(wildcard mk/*.mk)
-include $(OBJECTS:.o=.d) $(BPF_OBJECTS:.o=.d)
