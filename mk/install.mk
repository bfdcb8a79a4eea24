# `make install`, and what is made from it: the Debian package and the container image's files.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DOCDIR ?= $(PREFIX)/share/doc/bpftrace-otf2
MANDIR ?= $(PREFIX)/share/man
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
UNITDIR ?= $(PREFIX)/lib/systemd/system
SLURMDIR ?= $(PREFIX)/libexec/bpftrace-otf2/slurm

# The program looks for it there, relative to itself.
PRELOADDIR = $(dir $(patsubst %/,%,$(BINDIR)))lib/bpftrace-otf2

MANUAL := $(BUILD)/bpftrace-otf2.1
COMPLETION := $(BUILD)/bpftrace-otf2.bash
DOCUMENTS := $(wildcard README.md CHANGELOG.md docs/*.md docs/*.png deploy/*.yaml examples/*)

.PHONY: install uninstall deb image-root

all: $(MANUAL) $(COMPLETION)
e2e test test-all: $(MANUAL) $(COMPLETION)

$(MANUAL): $(PROGRAM) packaging/manual-end.1
	$(PROGRAM) --generate-manual >$@
	cat packaging/manual-end.1 >>$@

$(COMPLETION): $(PROGRAM) packaging/completion.bash
	$(PROGRAM) --generate-completion >$@
	cat packaging/completion.bash >>$@

# install_text SOURCE,TARGET: with the installed paths filled in.
install_text = sed -e 's|@BINDIR@|$(BINDIR)|' -e 's|@DOCDIR@|$(DOCDIR)|' $1 | \
	install -D -m 644 /dev/stdin '$(DESTDIR)$2'

install: all
	install -D -m 755 $(PROGRAM) '$(DESTDIR)$(BINDIR)/bpftrace-otf2'
	install -D -m 644 -t '$(DESTDIR)$(PRELOADDIR)' $(PRELOAD)
	install -D -m 644 $(COMPLETION) '$(DESTDIR)$(COMPLETIONDIR)/bpftrace-otf2'
	install -D -m 644 LICENSE '$(DESTDIR)$(DOCDIR)/copyright'
	for file in $(DOCUMENTS); do install -D -m 644 $$file '$(DESTDIR)$(DOCDIR)'/$$file || exit; done
	$(call install_text,$(MANUAL),$(MANDIR)/man1/bpftrace-otf2.1)
	$(call install_text,deploy/bpftrace-otf2.service.in,$(UNITDIR)/bpftrace-otf2.service)
	$(call install_text,deploy/slurm/common.in,$(SLURMDIR)/common)
	install -m 755 deploy/slurm/prolog deploy/slurm/epilog '$(DESTDIR)$(SLURMDIR)'

uninstall:
	rm -f '$(DESTDIR)$(BINDIR)/bpftrace-otf2' '$(DESTDIR)$(COMPLETIONDIR)/bpftrace-otf2' \
		'$(DESTDIR)$(MANDIR)/man1/bpftrace-otf2.1' '$(DESTDIR)$(UNITDIR)/bpftrace-otf2.service'
	rm -f '$(DESTDIR)$(PRELOADDIR)/$(notdir $(PRELOAD))'
	[ ! -d '$(DESTDIR)$(PRELOADDIR)' ] || rmdir --ignore-fail-on-non-empty '$(DESTDIR)$(PRELOADDIR)'
	rm -f $(foreach file,common prolog epilog,'$(DESTDIR)$(SLURMDIR)/$(file)')
	[ ! -d '$(DESTDIR)$(SLURMDIR)' ] || rmdir --ignore-fail-on-non-empty '$(DESTDIR)$(SLURMDIR)'
	rm -f $(foreach file,copyright $(DOCUMENTS),'$(DESTDIR)$(DOCDIR)/$(file)')
	[ ! -d '$(DESTDIR)$(DOCDIR)' ] || find '$(DESTDIR)$(DOCDIR)' -type d -empty -delete

deb: all
	rm -rf $(BUILD)/deb-root
	$(MAKE) --no-print-directory install PREFIX=/usr DESTDIR=$(BUILD)/deb-root
	packaging/build-deb $(BUILD)/deb-root $(VERSION) $(BUILD)

# All that deploy/Containerfile's last stage holds, and what the container tests run.
image-root: all
	rm -rf $(BUILD)/image-root
	$(MAKE) --no-print-directory install PREFIX=/usr DESTDIR=$(BUILD)/image-root
	strip --strip-debug $(BUILD)/image-root/usr/bin/bpftrace-otf2 $(BUILD)/image-root/usr/lib/bpftrace-otf2/*.so
	packaging/add-libraries $(BUILD)/image-root
